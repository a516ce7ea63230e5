"""The options for reading input files."""

import codecs
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

import msgspec

from tocsin.errors import UsageError


def parse_timezone(name: str) -> tzinfo:
    """Return the IANA time zone `name`. Raises UsageError if it is unknown."""
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, OSError, ValueError) as error:
        raise UsageError(f'unknown time zone "{name}". Use one like America/Managua.') from error


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True):
    """Picklable reader options. Raises UsageError if `timezone` or `encoding` is unknown."""

    columns: dict[str, str] = {}  # maps a field of POSTS_SCHEMA to its column name in the files
    timezone: str = "UTC"  # applies to timestamps without an offset
    day_first: bool | None = None  # None infers the order from the dates, or fails
    encoding: str = "utf-8"
    rounded_times: bool = False  # accepts timestamps that are rounded, such as to the hour
    need_time: bool = True  # False accepts posts without a timestamp

    def __post_init__(self) -> None:
        parse_timezone(self.timezone)
        try:
            codecs.getincrementaldecoder(self.encoding)
            "".encode(self.encoding)
        except LookupError as error:
            raise UsageError(f'unknown encoding "{self.encoding}". Use one like cp1252.') from error

    @property
    def required_fields(self) -> tuple[str, ...]:
        """The fields that every post must have."""
        return ("text", "created_at") if self.need_time else ("text",)

    def to_json(self) -> str:
        """Serialize the options as one command-line argument."""
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> ReadOptions:
        """Deserialize `text`, the output of `to_json`."""
        return msgspec.json.decode(text, type=cls)


DEFAULT_READ_OPTIONS = ReadOptions()
