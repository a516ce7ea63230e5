"""Forwards lines to Flume's HTTP source, through a local spool that buffers Flume's outages."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import batched
from pathlib import Path
from threading import Event, Thread

import msgspec

from tocsin import http_client
from tocsin.http_client import RemoteError, open_http_response
from tocsin.sources.landing_writer import LANDING_DIRECTORY, LandingWriter
from tocsin.storage.factory import open_storage
from tocsin.storage.local import LocalStorage

log = logging.getLogger(__name__)

SPOOL_DIRECTORY = "spool"
EVENTS_PER_REQUEST = 100  # the default transaction capacity of a Flume memory channel
TIMEOUT_SECONDS = 10
_HEADERS = {"Content-Type": "application/json; charset=UTF-8"}


class FlumeSpoolWriter(LandingWriter):
    """Spools the lines of `source` in `home` until Flume at `url` commits them to its channel."""

    def __init__(self, url: str, home: Path, source: str) -> None:
        super().__init__(LocalStorage(home.resolve()), f"{SPOOL_DIRECTORY}/{source}", source)
        self._url = http_client.resolve_url_setting(url, "collect.flume")
        self._file_written, self._closing = Event(), Event()

    def write_with_retry(self, lines: Sequence[bytes], stop: Event) -> None:
        for request_lines in batched(lines, EVENTS_PER_REQUEST, strict=False):
            super().write_with_retry(request_lines, stop)
            self._file_written.set()

    def list_pending_files(self) -> list[Path]:
        """Return the files that Flume has not accepted yet, oldest first."""
        return sorted(Path(self._full_path).glob("[!.]*.jsonl"))

    @contextmanager
    def forward_in_background(self) -> Iterator[None]:
        """Drain the spool in a background thread. The next run sends any files that remain."""
        thread = Thread(target=self._run_forwarder, name="flume", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._closing.set()
            self._file_written.set()
            thread.join(TIMEOUT_SECONDS)
            if file_count := len(self.list_pending_files()):
                log.warning("%d files remain in %s for the next run.", file_count, self._full_path)

    def _run_forwarder(self) -> None:
        attempt = 0
        is_last_iteration = False
        while not is_last_iteration:
            self._file_written.clear()
            is_last_iteration = self._closing.is_set()
            try:
                for path in self.list_pending_files():
                    self._send_file(path)
                    if attempt:
                        log.info("Flume is available again.")
                    attempt = 0
            except (RemoteError, OSError) as error:
                if not attempt:
                    log.warning("Flume: %s. Spooling the posts in %s.", error, self._full_path)
                attempt += 1
                self._closing.wait(http_client.compute_backoff_seconds(0.25, 5, attempt))
            else:
                if not is_last_iteration:
                    self._file_written.wait()

    def _send_file(self, path: Path) -> None:
        with suppress(FileNotFoundError):  # A concurrent replay into this home has sent it.
            lines = [line.decode(errors="replace") for line in path.read_bytes().splitlines()]
            events = [{"headers": {"source": self._source}, "body": line} for line in lines]
            options = {"data": msgspec.json.encode(events), "headers": _HEADERS}
            with open_http_response("POST", self._url, TIMEOUT_SECONDS, **options):
                path.unlink(missing_ok=True)


@contextmanager
def open_landing_writer(home: Path, source: str, flume_url: str | None) -> Iterator[LandingWriter]:
    """Yield a writer for `source`: to Flume if `flume_url` is set, else to `home`/landing."""
    spool = FlumeSpoolWriter(flume_url, home, source) if flume_url else None
    writer = spool or LandingWriter(open_storage(home), LANDING_DIRECTORY, source)
    writer.prepare_directory()
    with spool.forward_in_background() if spool else nullcontext():
        yield writer
