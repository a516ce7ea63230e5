"""Downloads and verifies the public data sets, and converts them without authors' identities."""

import csv
import gzip
import hashlib
import io
import json
import logging
import zlib
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from pathlib import Path

import msgspec
import requests
from tqdm import tqdm
from urllib3 import Retry

from tocsin.datasets.local_files import read_dataset_file
from tocsin.errors import TocsinError
from tocsin.storage.atomic_write import write_atomically

_MENTION_KEYS = ("text", "type", "start_offset", "end_offset")
GITHUB_RAW_URL = "https://raw.githubusercontent.com"
MAX_FILE_BYTES = 64 << 20
_RETRY = Retry(3, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504))
log = logging.getLogger(__name__)


def convert_idrisi_dataset(train: bytes, dev: bytes) -> bytes:
    """Merge the `train` and `dev` splits of one IDRISI disaster into one JSON Lines file."""
    lines = []
    for split, content in (("train", train), ("dev", dev)):
        for post in map(json.loads, filter(bytes.strip, content.splitlines())):
            mentions = [{key: m[key] for key in _MENTION_KEYS} for m in post["location_mentions"]]
            record = {"tweet_id": str(post["tweet_id"]), "created_at": post["created_at"]}
            record |= {"split": split, "text": post["text"], "location_mentions": mentions}
            lines.append(f"{json.dumps(record, ensure_ascii=False)}\n")
    return "".join(lines).encode()


def convert_cresci_dataset(content: bytes) -> bytes:
    """Drop the account columns from `content`, the CSV file of the Italian data set."""
    columns = ("id", "text", "source", "latitude", "longitude", "created_at", "disaster", "class")
    posts = csv.DictReader(io.StringIO(content.decode(), newline=""))
    return _encode_csv(columns, ([post[name] for name in columns] for post in posts))


def convert_region_dataset(affected: bytes, unaffected: bytes) -> bytes:
    """Merge the `affected` and `unaffected` areas' posts in time order, and hash each user id."""
    rows = []
    for area, content in (("affected", affected), ("unaffected", unaffected)):
        for line in filter(bytes.strip, content.split(b"\n")):
            text, time, user, lat, lon = map(str.strip, line.decode().rsplit(",", 4))
            pseudonym = hashlib.sha256(user.encode()).hexdigest()[:12]
            rows.append([f"{time.replace(' ', 'T')}Z", pseudonym, lat, lon, area, text])
    return _encode_csv(("time", "user", "lat", "lon", "area", "text"), sorted(rows))


def _encode_csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *rows])
    return buffer.getvalue().encode()


CONVERTERS: dict[str | None, Callable[..., bytes]] = {
    None: bytes,
    "cresci": convert_cresci_dataset,
    "idrisi": convert_idrisi_dataset,
    "region": convert_region_dataset,
}


class DatasetFile(msgspec.Struct, array_like=True):
    """The `sha256` of a file's uncompressed content, and the `upstream_paths` it is built from."""

    sha256: str
    upstream_paths: list[str]


class DatasetSource(msgspec.Struct, forbid_unknown_fields=True):
    """The `files` of the data `set` that come from one `commit` of `repository`."""

    set: str
    repository: str
    commit: str
    licence: str
    credit: str
    files: dict[str, DatasetFile]
    conversion: str | None = None


class _FileDownloadError(Exception):
    """The server is reachable, but one file is missing or invalid."""


def load_dataset_sources() -> list[DatasetSource]:
    """Return the sources that are pinned in sources.toml."""
    document = msgspec.toml.decode(Path(__file__).with_name("sources.toml").read_bytes())
    return msgspec.convert(document["source"], list[DatasetSource])


def download_datasets(sources: Sequence[DatasetSource], directory: Path, server: str) -> None:
    """Fetch from `server` the files of `sources` that `directory` lacks. Raises TocsinError."""
    files = [(source, name, file) for source in sources for name, file in source.files.items()]
    failures = []
    with requests.Session() as session:
        session.mount(server, requests.adapters.HTTPAdapter(max_retries=_RETRY))
        for source, name, file in tqdm(files, unit=" files", delay=1, disable=None):
            if (path := directory / name).exists():
                if not _has_checksum(path, file.sha256):
                    log.warning("%s is not the pinned version. Delete it and fetch again.", path)
                continue
            base_url = f"{server.rstrip('/')}/{source.repository}/{source.commit}"
            try:
                parts = [_fetch_url(session, f"{base_url}/{part}") for part in file.upstream_paths]
                data = _convert_and_verify(parts, source.conversion, file.sha256)
            except _FileDownloadError as error:
                failures.append(f"\n  {name}: {error}")
                continue
            write_atomically(path, gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
    if failures:
        raise TocsinError(f"{len(failures)} of {len(files)} files failed:{''.join(failures)}")


def _has_checksum(path: Path, checksum: str) -> bool:
    try:
        return sha256(read_dataset_file(path)).hexdigest() == checksum
    except EOFError, gzip.BadGzipFile, zlib.error:
        return False


def _convert_and_verify(parts: list[bytes], conversion: str | None, checksum: str) -> bytes:
    try:
        content = CONVERTERS[conversion](*parts)
    except (KeyError, TypeError, ValueError) as error:
        raise _FileDownloadError(f"the download has an unexpected format ({error!r})") from error
    if sha256(content).hexdigest() != checksum:
        raise _FileDownloadError("the download has the wrong checksum, and was discarded")
    return content


def _fetch_url(session: requests.Session, url: str) -> bytes:
    content = bytearray()
    try:
        with session.get(url, timeout=30, stream=True) as response:
            if not response.ok:
                raise _FileDownloadError(f"{url} returned {response.status_code} {response.reason}")
            for chunk in response.iter_content(1 << 16):
                content += chunk
                if len(content) > MAX_FILE_BYTES:
                    raise _FileDownloadError(f"{url} is larger than {MAX_FILE_BYTES >> 20} MiB")
    except requests.RequestException as error:
        advice = "Check the network, and run this again: completed files are kept"
        raise TocsinError(f"{url}: request failed ({type(error).__name__}). {advice}.") from error
    return bytes(content)
