"""Reads a report file, detecting its format from its content, with size and depth limits."""

import codecs
import io
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import msgspec
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from tocsin.corroboration import cap_parser, catalog_parser, gdacs_parser, news_parser, usgs_parser
from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.value_parsers import find_text
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions, read_string_table
from tocsin.posts.byte_streams import open_decompressed, read_chunks
from tocsin.posts.input_files import open_input_file

log = logging.getLogger(__name__)

MAX_DOCUMENT_BYTES = 64 << 20
MAX_ELEMENT_COUNT, MAX_NESTING_DEPTH = 2_000_000, 100


def read_report_file(path: str, options: ReadOptions) -> list[OfficialReport]:
    """Return the reports in `path`, read with `options`. Raises TocsinError if it is invalid."""
    try:
        if (root := _read_document(path)) is not None:
            return list(_parse_geojson(root) if isinstance(root, dict) else _parse_xml(root))
    except TocsinError as error:
        raise TocsinError(f"{path}: {error}.") from error
    table = read_string_table(path, options)
    try:
        return list(catalog_parser.parse_catalog_table(table, options))
    except TocsinError as error:
        raise TocsinError(f"{path}: {error}.") from error


def _parse_geojson(document: dict[str, Any]) -> Iterator[OfficialReport]:
    features = [document] if document.get("type") == "Feature" else document.get("features")
    if not isinstance(features, list):
        raise TocsinError("this JSON is not the GeoJSON of the USGS or of GDACS")
    return _parse_entries(features, _parse_feature)


def _parse_feature(feature: dict[str, Any]) -> Iterator[OfficialReport]:
    if "eventtype" in feature["properties"]:
        return gdacs_parser.parse_geojson_feature(feature)
    return usgs_parser.parse_geojson_feature(feature)


def _parse_xml(root: Element) -> Iterator[OfficialReport]:
    tag = root.tag.rpartition("}")[2]
    if tag == "alert":
        return _parse_entries([root], cap_parser.parse_cap_alert)
    if tag not in ("rss", "feed", "RDF"):
        raise TocsinError(f"<{tag:.40}> is not CAP, Atom or RSS")
    return _parse_entries(root.findall(".//{*}item") + root.findall("{*}entry"), _parse_xml_entry)


def _parse_xml_entry(entry: Element) -> Iterator[OfficialReport]:
    if (alert := entry.find(".//{*}alert")) is not None:
        return cap_parser.parse_cap_alert(alert)
    if find_text(entry, "eventtype"):
        return gdacs_parser.parse_rss_item(entry)
    if find_text(entry, "event"):
        return cap_parser.parse_cap_index_entry(entry)
    return news_parser.parse_news_item(entry)


def _parse_entries[Entry](
    entries: Sequence[Entry], parse_entry: Callable[[Entry], Iterator[OfficialReport]]
) -> Iterator[OfficialReport]:
    """Yield the reports in `entries`, skipping invalid ones. Raises TocsinError if all are."""
    errors = []
    for number, entry in enumerate(entries, 1):
        try:
            yield from list(parse_entry(entry))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            errors.append(f"entry {number}: {error!r:.200}")
    if errors and len(errors) == len(entries):
        raise TocsinError(f"no entry can be read ({errors[0]})")
    if errors:
        log.warning("Skipped %d of %d entries. First: %s.", len(errors), len(entries), errors[0])


def _read_document(path: str) -> Element | dict[str, Any] | None:
    """Return the XML or JSON root of `path`, or None for any other format."""
    with open_input_file(path) as stream:
        chunks = read_chunks(open_decompressed(stream), MAX_DOCUMENT_BYTES + 1)
        first_chunk = next(chunks, b"")
        is_utf16 = first_chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_utf16 else "utf-8-sig"
        prefix = first_chunk[:4096].decode(encoding, errors="replace").lstrip()[:1]
        if prefix not in ("<", "{"):
            return None
        content = b"".join([first_chunk, *chunks])
    if len(content) > MAX_DOCUMENT_BYTES:
        raise TocsinError(f"over {MAX_DOCUMENT_BYTES >> 20} MiB. Split it, or use CSV")
    if sum(map(content.count, (b"{", b"[") if prefix == "{" else (b"<",))) > MAX_ELEMENT_COUNT:
        raise TocsinError(f"over {MAX_ELEMENT_COUNT:,} tags or objects. Split it, or use CSV")
    try:
        # Decode UTF-16 first, because PowerShell leaves an XML declaration of UTF-8 in it.
        text = content.decode(encoding) if is_utf16 else content.removeprefix(codecs.BOM_UTF8)
        return _decode_xml(text.lstrip()) if prefix == "<" else _decode_json(text)
    except DefusedXmlException as error:
        raise TocsinError("XML that declares entities is not supported") from error
    except RecursionError as error:
        raise TocsinError("nested too deeply") from error
    except (LookupError, ParseError, ValueError) as error:
        if content[:200].lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise TocsinError("a web page, not a feed. Check the URL") from error
        raise TocsinError(f"truncated or corrupt ({error})") from error


def _decode_json(text: str | bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError:  # Python and pandas write NaN for a missing number.
        return dict(json.loads(text, parse_constant=lambda _: None))


def _decode_xml(text: str | bytes) -> Element:
    stream = io.StringIO(text) if isinstance(text, str) else io.BytesIO(text)
    depth = 0
    for event, element in iterparse(stream, ("start", "end")):
        root: Element = element  # The last event is the end of the root.
        depth += 1 if event == "start" else -1
        if depth > MAX_NESTING_DEPTH:
            raise TocsinError(f"nested more than {MAX_NESTING_DEPTH} levels deep")
    return root
