"""A WebHDFS client, which needs no JVM. Every failure is an OSError with the matching errno."""

import errno
import getpass
import io
import os
import posixpath
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

import hdfs
import requests
import urllib3

from tocsin.storage import hdfs_uris, kerberos

_TIMEOUTS = (5, 60)  # seconds to connect and to read
_FAILOVER_SECONDS = 30
_TRANSIENT_EXCEPTIONS = ("StandbyException", "RetriableException")
_ERRNO = {
    "FileNotFoundException": errno.ENOENT,
    "FileAlreadyExistsException": errno.EEXIST,
    "AccessControlException": errno.EACCES,
    "SecurityException": errno.EACCES,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "PathIsNotEmptyDirectoryException": errno.ENOTEMPTY,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
}


class FileStatus(NamedTuple):
    """The metadata of a file or directory."""

    name: str
    is_directory: bool
    size_bytes: int
    modified_ms: int  # by the NameNode's clock


class _SpnegoClient(hdfs.Client):  # type: ignore[misc]
    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # The base class would expand "#LATEST".

    def _request(self, method: str, url: str, **options: Any) -> Any:
        response = super()._request(method, url, **options)
        challenge = response.headers.get("WWW-Authenticate", "")
        if response.status_code == 401 and "Negotiate" in challenge:
            response.close()  # The retry obtains a session cookie that is valid for hours.
            response = super()._request(method, url, auth=_add_spnego_header, **options)
        return response


class WebHdfsClient:
    """Sends requests to the active NameNode of `authority`, and retries during a failover."""

    def __init__(self, authority: str) -> None:
        self.authority = authority
        self.name_node_urls = hdfs_uris.resolve_name_node_urls(authority)
        self.user = os.getenv("HADOOP_USER_NAME") or os.getenv("SPARK_USER") or getpass.getuser()
        session = requests.Session()
        session.params = {"user.name": self.user}
        urls = ";".join(self.name_node_urls)
        self._client = _SpnegoClient(urls, timeout=_TIMEOUTS, session=session)

    def get_file_status(self, path: str) -> FileStatus:
        """Return the metadata of `path`. Raises FileNotFoundError."""
        return _parse_status(self._call_api("_get_file_status", path).json()["FileStatus"])

    def list_directory(self, directory: str) -> list[FileStatus]:
        """Return the entries of `directory` by name, or none if it is missing."""
        try:
            entries = self._call_api("_list_status", directory).json()["FileStatuses"]["FileStatus"]
        except FileNotFoundError:
            return []
        return sorted(_parse_status(entry) for entry in entries if entry["pathSuffix"])

    def read_file(self, path: str, length: int | None = None) -> bytes:
        """Return the content of `path`, or its first `length` bytes. Raises FileNotFoundError."""
        with self._translate_errors(path):
            return bytes(self._call_api("_open", path, length=length).content)

    def open_file(self, path: str) -> io.BufferedReader:
        """Open `path` for random-access reads. Raises FileNotFoundError."""
        return io.BufferedReader(_HdfsFileReader(self, path), 1 << 16)

    def create_file(self, path: str, content: bytes | IO[bytes]) -> None:
        """Write `content` to the new file `path`, creating its parents. Raises FileExistsError."""
        self._upload_content("PUT", "_create", path, content)

    def make_directory(self, directory: str) -> None:
        """Create `directory` and its parents, unless they exist."""
        self._call_api("_mkdirs", directory)

    def rename_path(self, source: str, target: str) -> None:
        """Atomically rename `source` over `target`, creating parents. Raises FileNotFoundError."""
        try:
            self._call_api("_rename", source, destination=target, renameoptions="OVERWRITE")
        except FileNotFoundError:
            self.get_file_status(source)
            self.make_directory(posixpath.dirname(target))
            self._call_api("_rename", source, destination=target, renameoptions="OVERWRITE")

    def delete_path(self, path: str, *, recursive: bool = True) -> None:
        """Delete `path` if it exists, bypassing the trash. Only `recursive` deletes a tree."""
        self._call_api("_delete", path, recursive=recursive)

    def set_modification_time(self, path: str, modified_ms: int) -> None:
        """Set the modification time of `path` to `modified_ms`. Raises FileNotFoundError."""
        self._call_api("_set_times", path, modificationtime=modified_ms)

    def recover_file_lease(self, path: str) -> bool:
        """Try to close `path`, whose writer died. Return whether its length is now final.

        HDFS refuses to append to a file while its writer renews the lease. Once the lease is a
        minute old, an append makes the NameNode recover it, and a later append succeeds.
        """
        with suppress(OSError):
            self._upload_content("POST", "_append", path, b"")
            return True
        return False

    def _call_api(self, operation: str, path: str, **parameters: object) -> Any:
        deadline = time.monotonic() + (_FAILOVER_SECONDS if len(self.name_node_urls) > 1 else 0)
        with self._translate_errors(path):
            while True:
                try:
                    return getattr(self._client, operation)(path, **parameters)
                except (hdfs.HdfsError, requests.ConnectionError) as error:
                    exception_name = getattr(error, "exception", "RetriableException")
                    if exception_name not in _TRANSIENT_EXCEPTIONS or time.monotonic() > deadline:
                        raise
                    time.sleep(0.5)

    def _upload_content(self, method: str, action: str, path: str, data: bytes | IO[bytes]) -> None:
        data_node_url = self._call_api(action, path).headers["location"]
        with self._translate_errors(path):
            response = self._client._request(method, data_node_url, data=data)
            if not response.ok:
                raise hdfs.client._to_error(response)

    @contextmanager
    def _translate_errors(self, path: str) -> Iterator[None]:
        url = f"{hdfs_uris.HDFS_SCHEME}{self.authority}{path}"
        try:
            yield
        except hdfs.HdfsError as error:
            cause = str(error.message).partition("\n")[0][:300]
            raise OSError(_ERRNO.get(error.exception, errno.EIO), cause, url) from error
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            # Omit the original message: its URL may contain a delegation token.
            host = re.search(r"host='(.*?)', port=(\d+)", str(error))
            address = f"{host[1]}:{host[2]}" if host else " or ".join(self.name_node_urls)
            cause = f"WebHDFS fails at {address} ({type(error).__name__}). Try `tocsin doctor`"
            raise OSError(errno.EIO, cause, url) from None


class _HdfsFileReader(io.RawIOBase):
    """Streams from one response until the next seek."""

    def __init__(self, client: WebHdfsClient, path: str) -> None:
        self._response: Any = None
        self._client, self._path, self._position = client, path, 0
        self._size = client.get_file_status(path).size_bytes

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = offset + (0, self._position, self._size)[whence]
        if target != self._position:
            self._close_response()
            self._position = target
        return target

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size or not len(buffer):
            return 0
        with self._client._translate_errors(self._path):
            if self._response is None:
                self._response = self._client._call_api("_open", self._path, offset=self._position)
            if not (byte_count := int(self._response.raw.readinto(buffer))):
                raise requests.ConnectionError("the file ended early")
        self._position += byte_count
        return byte_count

    def close(self) -> None:
        self._close_response()
        super().close()

    def _close_response(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None


@cache
def get_webhdfs_client(authority: str) -> WebHdfsClient:
    """Return this process's client for `authority`."""
    return WebHdfsClient(authority)


os.register_at_fork(after_in_child=get_webhdfs_client.cache_clear)


def get_client_and_path(uri: str) -> tuple[WebHdfsClient, str]:
    """Return the client and the path for `uri`. Raises UsageError if it has no NameNode."""
    authority, path = hdfs_uris.split_hdfs_uri(uri)
    return get_webhdfs_client(authority), path


def _add_spnego_header(request: requests.PreparedRequest) -> requests.PreparedRequest:
    token = kerberos.get_service_token(f"HTTP@{urlsplit(str(request.url)).hostname}")
    request.headers["Authorization"] = f"Negotiate {token}"
    return request


def _parse_status(entry: dict[str, Any]) -> FileStatus:
    is_directory = entry["type"] == "DIRECTORY"
    return FileStatus(entry["pathSuffix"], is_directory, entry["length"], entry["modificationTime"])
