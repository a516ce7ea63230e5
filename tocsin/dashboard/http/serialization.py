"""Parses requests, and serializes the results and errors of views as responses."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from tocsin.dashboard.context import NotFoundError
from tocsin.dashboard.http.request_schemas import RequestSchema
from tocsin.errors import TocsinError, UsageError

log = logging.getLogger(__name__)

_MAX_BODY_BYTES, _BODY_TIMEOUT_SECONDS = 65_536, 10
_JSON = "application/json"
_ROUTER_ERRORS = {
    "Not Found": "There is nothing at this path. docs/reference/api.md lists the routes.",
    "Method Not Allowed": "This path takes another method. The header Allow names it.",
}


async def parse_request[Schema: RequestSchema](request: Request, schema: type[Schema]) -> Schema:
    """Return the body of a POST `request`, or else its query string, as `schema`.

    Raises UsageError if it is invalid, and HTTPException if the body is not JSON, too long or late.
    """
    try:
        if request.method == "POST":
            return msgspec.json.decode(await _read_json_body(request), type=schema)
        return msgspec.convert(_read_query_parameters(request), schema, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(_format_validation_error(error, schema)) from error


def _read_query_parameters(request: Request) -> dict[str, str]:
    """Blank values, which forms send, are omitted."""
    names = [name for name, _ in request.query_params.multi_items()]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f'"{repeated[0]}" is given twice. Separate several values with commas.')
    return {name: value.strip() for name, value in request.query_params.items() if value.strip()}


async def _read_json_body(request: Request) -> bytes:
    # A cross-site form cannot send this type, and a cross-site script needs a CORS preflight.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != _JSON:
        raise HTTPException(415, f"Send JSON, with the header Content-Type: {_JSON}.")
    too_long = HTTPException(413, f"A request has at most {_MAX_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > _MAX_BODY_BYTES:
        raise too_long
    body = b""
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > _MAX_BODY_BYTES:
                    raise too_long
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "The request did not arrive whole.") from error
    return body or b"{}"


def _format_validation_error(error: Exception, schema: type[RequestSchema]) -> str:
    cause, _, name = str(error).partition(" - at `$.")
    fields = {field.name: field.type for field in msgspec.structs.fields(schema)}
    if not name:
        return f"{cause[:200]}. The fields are: {', '.join(fields) or 'none'}."
    name = name.rstrip("`")
    if cause.startswith("Invalid enum"):
        type_info = msgspec.inspect.type_info(fields[name])
        literal = getattr(type_info, "types", [type_info])[0]
        return f"{name} is one of {', '.join(literal.values)}."
    return f"{name}: {cause}."


def build_response(
    result: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Return `result` as JSON with `status` and `headers`, unless it is already a response."""
    if isinstance(result, Response):
        return result
    return Response(msgspec.json.encode(result), status, headers, _JSON)


def _handle_http_error(_: Request, error: HTTPException) -> Response:
    message = _ROUTER_ERRORS.get(error.detail, error.detail)
    return build_response({"error": message}, error.status_code, error.headers)


def _handle_usage_error(_: Request, error: UsageError) -> Response:
    return build_response({"error": str(error)}, 404 if isinstance(error, NotFoundError) else 400)


def _handle_operational_error(request: Request, error: Exception) -> Response:
    log.error("%r failed: %s", request.scope["path"], error)
    return build_response({"error": f"This cannot be done just now: {error}"}, 503)


EXCEPTION_HANDLERS: dict[Any, Callable[[Request, Any], Response]] = {
    HTTPException: _handle_http_error,
    UsageError: _handle_usage_error,
    TocsinError: _handle_operational_error,
    OSError: _handle_operational_error,
    Exception: lambda *_: build_response({"error": "The server failed. Its log says why."}, 500),
}
