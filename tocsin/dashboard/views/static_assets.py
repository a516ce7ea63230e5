"""Serves the page, its libraries and the basemap. They hold no data, so they need no sign-in."""

import gzip
from functools import cache
from importlib.resources import files
from mimetypes import guess_type
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from xxhash import xxh3_64_hexdigest

from tocsin.dashboard.views import basemap_tiles

STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
_VENDOR_FILES = {
    "/vendor/leaflet.css": ("xstatic.pkg.leaflet", "data/leaflet.css"),
    "/vendor/leaflet.js": ("xstatic.pkg.leaflet", "data/leaflet.js"),
    "/vendor/plotly.js": ("plotly", "package_data/plotly.min.js"),
}


def build_asset_routes() -> list[Route]:
    """Return a route for the tiles and one for each asset. Files added later are never served."""
    assets = (path for path in STATIC_DIRECTORY.rglob("*") if path.is_file())
    paths = {f"/static/{path.relative_to(STATIC_DIRECTORY).as_posix()}": path for path in assets}
    for url, (package, name) in _VENDOR_FILES.items():
        paths[url] = Path(str(files(package) / name))
    paths["/"] = STATIC_DIRECTORY / "index.html"

    def serve_file(request: Request) -> Response:
        path = paths[request.scope["path"]]
        compressed, etag = _compress_file(path, path.stat().st_mtime_ns)
        headers = {"Cache-Control": "no-cache", "ETag": etag, "Vary": "Accept-Encoding"}
        media_type, _ = guess_type(path)
        if etag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Response(compressed, 200, headers | {"Content-Encoding": "gzip"}, media_type)
        return FileResponse(path, headers=headers, media_type=media_type)

    tile_route = Route("/outline/{z:int}/{x:int}/{y:int}.json", _serve_tile)
    return [tile_route, *(Route(url, serve_file) for url in paths)]


@cache
def _compress_file(path: Path, _modified_ns: int) -> tuple[bytes, str]:
    content = path.read_bytes()
    return gzip.compress(content, compresslevel=5), f'W/"{xxh3_64_hexdigest(content)}"'


def _serve_tile(request: Request) -> Response:
    try:
        content = basemap_tiles.build_tile_json(*(request.path_params[axis] for axis in "zxy"))
    except ValueError as error:
        raise HTTPException(404, str(error)) from error
    return Response(content, 200, {"Cache-Control": "max-age=86400"}, "application/json")
