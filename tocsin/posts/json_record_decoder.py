"""Detects the type of one JSON record (platform, envelope or flat), and decodes it."""

import json
from collections.abc import Iterable
from typing import Any, final

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

from tocsin.posts.column_mapping import describe_missing_column, find_post_columns
from tocsin.posts.platforms import PLATFORM_RECORD_TYPES, STREAM_NOTICE_KEYS, PlatformRecord
from tocsin.posts.raw_records import NOT_UTF8_MESSAGE, ControlSignal, RawPost, RawRecord
from tocsin.posts.read_options import ReadOptions
from tocsin.posts.value_cleaning import format_number

ENVELOPE_FORMAT_VERSION = 1
_MAX_FLATTEN_DEPTH = 3


class BadRecordError(Exception):
    """A record cannot be decoded. The message is stored as the cause of its reject."""


@final
class _CollectorEnvelope(Struct, gc=False):
    """A line of a landing file. Without `record`, `post` or `signal` it is a heartbeat."""

    tocsin: int
    received_at: str | None  # null in an archive that was rewritten from plain files
    source: str | None = None
    record: Raw = Raw()
    post: RawPost | None = None
    signal: ControlSignal | None = None


_SHALLOW_DECODER = Decoder(dict[str, Raw] | list[Raw])
_RECORD_TYPES: tuple[type[Any], ...] = (_CollectorEnvelope, *PLATFORM_RECORD_TYPES)
_REQUIRED_KEYS_AND_DECODERS = [
    ({field.encode_name for field in msgspec.structs.fields(kind) if field.required}, Decoder(kind))
    for kind in _RECORD_TYPES
]


class JsonRecordDecoder:
    """Decodes records with `options`, trying the previous record's type first: it rarely varies."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._last_decoder: Decoder[Any] | None = None
        self._payload_decoder: JsonRecordDecoder | None = None

    def decode(self, record: bytes) -> Iterable[RawRecord]:
        """Return the posts and signals in `record`. Raises BadRecordError if it is invalid."""
        try:
            try:
                return self._decode_strict(record)
            except msgspec.ValidationError:
                raise
            except msgspec.DecodeError:
                return self._decode_strict(repair_json(record))
        except UnicodeDecodeError:
            raise BadRecordError(NOT_UTF8_MESSAGE) from None
        except RecursionError:
            raise BadRecordError("the record is nested too deeply") from None
        except msgspec.ValidationError as error:
            raise BadRecordError(f"not a post ({error})") from None
        except ValueError as error:
            raise BadRecordError(f"not JSON, or cut off ({error})") from None

    def _decode_strict(self, record: bytes | Raw) -> Iterable[RawRecord]:
        try:
            struct = self._last_decoder.decode(record) if self._last_decoder else None
        except msgspec.ValidationError:
            struct = None
        return self._decode_any_type(record) if struct is None else self._unwrap_struct(struct)

    def _decode_any_type(self, record: bytes | Raw) -> Iterable[RawRecord]:
        members = _SHALLOW_DECODER.decode(record)
        if isinstance(members, list):
            return [item for member in members for item in self._decode_strict(member)]
        first_error = None
        for required_keys, decoder in _REQUIRED_KEYS_AND_DECODERS:
            if required_keys <= members.keys():
                try:
                    struct = decoder.decode(record)
                except msgspec.ValidationError as error:
                    first_error = first_error or error
                else:
                    self._last_decoder = decoder
                    return self._unwrap_struct(struct)
        if first_error and "tocsin" in members:
            raise first_error
        if members and members.keys() <= STREAM_NOTICE_KEYS:
            return ()
        options = self._options
        values = flatten_record(msgspec.json.decode(record))
        columns = find_post_columns(tuple(values), options)
        is_api_response = self._is_api_response(columns, members)
        if "text" in columns and not is_api_response:
            self._last_decoder = None
            if options.need_time and "created_at" not in columns:
                raise BadRecordError(describe_missing_column("created_at", list(values), options))
            return (RawPost(**{field: values[name] for field, name in columns.items()}),)
        # A page of results, such as {"statuses": [...]}.
        arrays = _find_object_arrays(members)
        top_level_fields = find_post_columns(tuple(members), options).keys()
        if is_api_response or (len(arrays) == 1 and not top_level_fields & {"text", "id"}):
            return self._decode_strict(arrays[0])
        if first_error:
            raise first_error
        if "text" in top_level_fields:
            raise BadRecordError("no text")
        raise BadRecordError(describe_missing_column("text", list(values or members), options))

    def _is_api_response(self, columns: dict[str, str], members: dict[str, Raw]) -> bool:
        """Return whether the only text is a "message" such as "ok", next to an array of posts."""
        if columns.get("text", "").lower() != "message" or columns.keys() & {"id", "author"}:
            return False
        arrays = _find_object_arrays(members)
        has_one_array = len(arrays) == 1 and bytes(arrays[0])[:1] == b"["
        first_item = msgspec.json.decode(arrays[0])[0] if has_one_array else {}
        return find_post_columns(tuple(first_item), self._options).keys() >= {"text", "created_at"}

    def _unwrap_struct(self, struct: _CollectorEnvelope | PlatformRecord) -> Iterable[RawRecord]:
        if type(struct) is not _CollectorEnvelope:
            return struct.to_records()
        if struct.tocsin > ENVELOPE_FORMAT_VERSION:
            raise BadRecordError("a newer tocsin wrote this record. Upgrade to read it")
        if struct.record:
            self._payload_decoder = self._payload_decoder or JsonRecordDecoder(self._options)
            items = tuple(self._payload_decoder._decode_strict(struct.record))
        else:
            items = (struct.post or struct.signal or ControlSignal(kind="heartbeat"),)
        for item in items:
            if isinstance(item, RawPost):
                item.received_at = struct.received_at
            else:
                item.at, item.source = struct.received_at or item.at, struct.source or "unnamed"
        return items


def _find_object_arrays(members: dict[str, Raw]) -> list[Raw]:
    return [member for member in members.values() if bytes(member)[1:99].lstrip()[:1] == b"{"]


def may_be_typed_record(keys: set[str]) -> bool:
    """Return whether a record with `keys` and no nested value may be a platform's or envelope."""
    return "tocsin" in keys or keys >= {"did", "time_us"} or keys >= {"event", "payload"}


def repair_json(record: bytes) -> bytes:
    """Return strict JSON for a `record` with NaN, a lone surrogate, a raw tab or a BOM."""
    text = record.decode().strip().removeprefix("\ufeff").removesuffix(",")
    value = json.loads(text, strict=False, parse_constant=lambda _: None)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def flatten_record(record: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """Return the scalars of `record`, at `depth`, as strings keyed like `prefix` + `user.id`."""
    values: dict[str, Any] = {}
    for key, value in record.items():
        if type(value) is str:
            values[prefix + key] = value
        elif type(value) is float:
            values[prefix + key] = format_number(value)
        elif isinstance(value, int):
            values[prefix + key] = str(value).lower()
        elif depth < _MAX_FLATTEN_DEPTH and isinstance(value, dict):
            values |= flatten_record(value, f"{prefix}{key}.", depth + 1)
    return values
