"""The routes of the JSON API, which docs/reference/api.md describes."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from threading import Event as Flag

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.http import authentication
from tocsin.dashboard.http import request_schemas as schemas
from tocsin.dashboard.http.authentication import BROWSER_COOKIE, SESSION_COOKIE, Authenticator
from tocsin.dashboard.http.request_schemas import RequestSchema
from tocsin.dashboard.http.security_middleware import SecurityMiddleware
from tocsin.dashboard.http.serialization import EXCEPTION_HANDLERS, build_response, parse_request
from tocsin.dashboard.queries.deadlines import get_request_deadline
from tocsin.dashboard.views import analyst_actions, downloads, event_detail, event_status
from tocsin.dashboard.views import post_exploration as exploration
from tocsin.dashboard.views.model_status import get_model_status
from tocsin.dashboard.views.static_assets import build_asset_routes
from tocsin.detection.event import Event
from tocsin.timestamps import get_current_micros, micros_to_datetime

_LONG_POLL_SECONDS = 5
type _RequestView[Schema] = Callable[[Request, Schema], object]
type _ContextView[Argument] = Callable[[ViewContext, Argument], object]


class ApiRouter:
    """Serves `context` to the users of `auth`. Setting `stop_flag` ends long polls."""

    def __init__(self, context: ViewContext, auth: Authenticator, stop_flag: Flag) -> None:
        self._context, self._auth, self._stop_flag = context, auth, stop_flag
        self._poller = event_status.StatusPoller(context)

    def create_app(self) -> ASGIApp:
        """Return the ASGI application: the API, the static assets and the middleware."""
        routes = [*self.build_routes(), *build_asset_routes()]
        gzip = Middleware(GZipMiddleware, minimum_size=2000, compresslevel=1)
        app = Starlette(routes=routes, middleware=[gzip], exception_handlers=EXCEPTION_HANDLERS)
        app.router.redirect_slashes = False
        return SecurityMiddleware(app, self._context.settings.dashboard)

    def build_routes(self) -> list[Route]:
        """Return the routes under /api."""
        route, get = self._create_route, self._create_query_route
        get_event, part_names = self._create_event_route, event_detail.BRIEF_PART_BUILDERS
        return [
            Route("/api/now", self._poll_status),
            Route("/api/sign-in", self._sign_in, methods=["POST"]),
            Route("/api/sign-out", self._sign_out, methods=["POST"]),
            route("config", RequestSchema, self._get_config),
            get("events", schemas.EventPageQuery, event_status.get_events_page),
            get("explore", schemas.PostFilterQuery, exploration.get_post_aggregates),
            get("posts", schemas.PostPageQuery, exploration.get_posts_page),
            get("playback", schemas.PlaybackQuery, exploration.get_playback_frames),
            get("stories", schemas.StoriesQuery, exploration.get_top_stories),
            get("unsure", schemas.UncertainPostsQuery, exploration.get_uncertain_posts),
            route("model", RequestSchema, self._get_model_status),
            get("export/posts.csv", schemas.PostFilterQuery, downloads.export_posts_csv),
            get("export/posts.geojson", schemas.PostFilterQuery, downloads.export_posts_geojson),
            get("export/events.csv", schemas.EventFilterQuery, downloads.export_events_csv),
            get("export/events.geojson", schemas.EventFilterQuery, downloads.export_events_geojson),
            get_event("", event_detail.get_event_summary),
            get_event("/timeline", event_detail.get_event_timeline),
            *(get_event(f"/{name}", partial(_get_brief_part, name)) for name in part_names),
            route("events/{id}/brief", schemas.BriefQuery, self._export_brief),
            route("events/{id}/review", schemas.VerdictRequest, self._record_verdict, "POST"),
            route("events/{id}/notes", schemas.NoteRequest, self._add_note, "POST"),
            route("labels", schemas.LabelRequest, self._record_label, "POST"),
        ]

    def _create_route[Schema: RequestSchema](
        self, path: str, schema: type[Schema], view: _RequestView[Schema], method: str = "GET"
    ) -> Route:
        async def handle_request(request: Request) -> Response:
            request.state.user = self._auth.authenticate_request(request)
            request.state.has_session = bool(self._auth.get_session_user(request))
            parameters = await parse_request(request, schema)
            return await run_in_threadpool(lambda: build_response(view(request, parameters)))

        return Route(f"/api/{path}", handle_request, methods=[method])

    def _create_query_route[Schema: RequestSchema](
        self, path: str, schema: type[Schema], view: _ContextView[Schema]
    ) -> Route:
        return self._create_route(path, schema, lambda _, query: view(self._context, query))

    def _create_event_route(self, suffix: str, view: _ContextView[Event]) -> Route:
        def call_view(request: Request, _: RequestSchema) -> object:
            return view(self._context, self._get_event(request))

        return self._create_route("events/{id}" + suffix, RequestSchema, call_view)

    def _get_event(self, request: Request) -> Event:
        return self._context.get_event(request.path_params["id"])

    def _get_config(self, request: Request, _: RequestSchema) -> object:
        settings = self._context.settings.dashboard
        time_range = self._context.get_stored_time_range()
        tiles = {"url": settings.tiles, "attribution": settings.attribution}
        return {
            "user": request.state.user,
            "sign_in": request.state.has_session,
            "topics": self._context.get_current_model().topics,
            "tiles": tiles if settings.tiles else None,
            "first_post_at": time_range and micros_to_datetime(time_range.first),
            "last_post_at": time_range and micros_to_datetime(time_range.last),
        }

    def _get_model_status(self, *_: object) -> object:
        return get_model_status(self._context, get_request_deadline())

    def _export_brief(self, request: Request, query: schemas.BriefQuery) -> object:
        return downloads.export_brief(self._context, self._get_event(request), query)

    def _record_verdict(self, request: Request, body: schemas.VerdictRequest) -> Response:
        result = analyst_actions.record_verdict(self._context, self._get_event(request), body)
        response = build_response(result)
        response.background = BackgroundTask(analyst_actions.deliver_pending_alerts, self._context)
        return response

    def _add_note(self, request: Request, body: schemas.NoteRequest) -> object:
        event = self._get_event(request)
        return analyst_actions.add_note(self._context, event, body, request.state.user)

    def _record_label(self, request: Request, body: schemas.LabelRequest) -> object:
        return analyst_actions.record_label(self._context, body, request.state.user)

    async def _poll_status(self, request: Request) -> Response:
        self._auth.authenticate_request(request)
        query = await parse_request(request, schemas.StatusPollQuery)
        deadline = time.monotonic() + _LONG_POLL_SECONDS
        status = await run_in_threadpool(self._poller.get_snapshot, force_refresh=True)
        while status.token == query.after:
            if time.monotonic() >= deadline or self._stop_flag.is_set():
                break
            await asyncio.sleep(event_status.POLL_INTERVAL_SECONDS)
            status = await run_in_threadpool(self._poller.get_snapshot)
        return build_response({"now": micros_to_datetime(get_current_micros())} | status._asdict())

    async def _sign_in(self, request: Request) -> Response:
        body = await parse_request(request, schemas.SignInRequest)
        session_token = self._auth.sign_in(request, body.user, body.password)
        browser_token = self._auth.issue_browser_token(request, body.user)
        secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        response = build_response({"user": body.user})
        set_cookie = partial(response.set_cookie, secure=secure, httponly=True, samesite="strict")
        set_cookie(SESSION_COOKIE, session_token, authentication.SESSION_TTL_SECONDS)
        set_cookie(BROWSER_COOKIE, browser_token, authentication.BROWSER_TTL_SECONDS)
        return response

    async def _sign_out(self, request: Request) -> Response:
        await parse_request(request, RequestSchema)
        self._auth.sign_out(request)
        response = build_response({"user": None})
        response.delete_cookie(SESSION_COOKIE)
        return response


def _get_brief_part(name: str, context: ViewContext, event: Event) -> object:
    return event_detail.get_brief_part(context, event, name, get_request_deadline())
