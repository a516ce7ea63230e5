"""Reads official reports from a file, a directory or a URL."""

import tempfile
from datetime import datetime
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, urlsplit

from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.report_file_reader import MAX_DOCUMENT_BYTES, read_report_file
from tocsin.errors import TocsinError
from tocsin.http_client import open_http_response, resolve_url_setting
from tocsin.posts import ReadOptions, input_files

FDSN_PAGE_SIZE = 10_000
# Pages overlap, because an earthquake that is removed between two requests shifts the offsets.
_PAGE_STRIDE = FDSN_PAGE_SIZE - 100
_MAX_EARTHQUAKES = 100 * FDSN_PAGE_SIZE
_TIMEOUT_SECONDS = 60


def read_report_feed(
    feed: str, options: ReadOptions, since: datetime | None = None
) -> list[OfficialReport]:
    """Read `feed`. `options` apply to files, and `since` to FDSN services. Raises TocsinError."""
    if not feed.lower().startswith(("http://", "https://")):
        paths = input_files.expand_input_paths(feed)
        return [report for path in paths for report in read_report_file(path, options)]
    url = urlsplit(resolve_url_setting(feed, "a feed"))
    with tempfile.TemporaryDirectory(prefix="tocsin-") as temporary_directory:
        path = Path(temporary_directory, "feed")
        try:
            if url.path.endswith("/fdsnws/event/1/query"):
                return _query_fdsn(url, since, path)
            return _download_reports(feed, {}, path)
        except TocsinError as error:
            cause = str(error).removeprefix(f"{path}: ").removesuffix(".")
            # Omit the URL's query and user name, which may be secrets.
            raise TocsinError(f"{url.hostname}{url.path}: {cause}.") from error


def _query_fdsn(url: SplitResult, since: datetime | None, path: Path) -> list[OfficialReport]:
    reports = []
    endpoint = url._replace(query="").geturl()
    query = {"starttime": f"{since:%Y-%m-%dT%H:%M:%S}"} if since else {}
    query |= {"includedeleted": "true"} | dict(parse_qsl(url.query))
    query.update(format="geojson", orderby="time-asc", limit=str(FDSN_PAGE_SIZE), nodata="204")
    for offset in range(1, _MAX_EARTHQUAKES, _PAGE_STRIDE):
        page = _download_reports(endpoint, query | {"offset": str(offset)}, path)
        reports += page
        if sum(report.state != "superseded" for report in page) <= _PAGE_STRIDE:
            return reports
    raise TocsinError(f"over {_MAX_EARTHQUAKES:,} earthquakes. Add minmagnitude to the URL")


def _download_reports(url: str, query: dict[str, str], path: Path) -> list[OfficialReport]:
    headers = {"User-Agent": "tocsin"}
    request = open_http_response("GET", url, _TIMEOUT_SECONDS, params=query, headers=headers)
    with request as response, path.open("wb") as file:
        for chunk in response.iter_content(1 << 16):
            file.write(chunk)
            if file.tell() > MAX_DOCUMENT_BYTES:
                raise TocsinError(f"over {MAX_DOCUMENT_BYTES >> 20} MiB. Pass it as a local file")
    return [] if response.status_code == 204 else read_report_file(str(path), ReadOptions())
