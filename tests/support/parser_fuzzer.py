"""Mutation fuzzer: every parser must parse a corrupt file, or raise TocsinError.

    python -m tests.support.parser_fuzzer [ROUNDS [SEED]]

With $TOCSIN_DATA, the real exports and catalogs are also used as seeds.
"""

import gzip
import io
import json
import logging
import os
import re
import sys
import tempfile
import traceback
import zipfile
from pathlib import Path
from random import Random

import msgspec
import openpyxl
import pyarrow as pa
from pyarrow import parquet

from tests.support.commands import make_bluesky_record, make_flat_post, make_heartbeat
from tests.support.official_reports import (
    make_cap_alert,
    make_earthquake_event,
    make_geojson_feed,
    make_rss_feed,
    make_usgs_feature,
)
from tocsin.config.settings import load_settings
from tocsin.corroboration.official_report import merge_report_revisions
from tocsin.corroboration.report_file_reader import read_report_file
from tocsin.corroboration.report_matching import ReportMatcher
from tocsin.detection.ground_truth import read_onset_labels
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions, read_posts
from tocsin.warehouse.table_definitions import REPORTS

_DATES = [
    *("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00", "0001-01-01", "9999-12-31 23:59"),
    *("2016-03-13 02:30", "01/02/03 4:05", "25:57.0", "2024-03-01T12:00:00+99:99", "42534,5"),
    *("Mon Jun 13 15:25:57 +9999 0000", "June 13 2016 3 PM CST", "2016年6月13日 下午3時", "٣"),
]
_NUMBERS = [0, -1, 0.5, 1e308, -1e308, float("nan"), float("inf"), 2**63, -(2**70), 1e15, 253e12]
_TEXTS = [
    "",
    " ",
    "\0",
    "\ud83d",
    "😀",
    "NA",
    "1,2",
    "1.2E+18",
    "9" * 5000,
    "{0}",
    "%s",
    "~x",
    "//[",
]
_VALUES = [None, True, [], {}, [[]], [{}], [None], {"id": None}, *_NUMBERS, *_TEXTS, *_DATES]
_SPECIAL_BYTES = [
    *(bytes([byte]) for byte in b'\0\t\n\r "\\,;<>&[]{}=.:-\xff\xc3'),
    b"\xef\xbb\xbf",
]
_CELL = re.compile(rb'[^",;<>=\n]+')
_OPTIONS = [ReadOptions(), ReadOptions(timezone="America/New_York", day_first=True)]
_OPTIONS += [ReadOptions(need_time=False), ReadOptions(encoding="cp1252")]

_ROWS = [
    make_flat_post(n, "2024-03-01T12:00:01Z", text='a "b",\nc', lat=1.5, lon=2.5) for n in range(3)
]
_POSTS_CSV = (
    'id,date,time,text,lat,lon\n1,13/06/2016,3:25 PM,"a, b",1.5,2\n2,2016-06-13,15:25:57,c,,\n'
)
_EARTHQUAKES_CSV = (
    "time,latitude,longitude,depth,mag,id,updated\n2024-03-01T12:00:00Z,38,-122,10,5,a,\n"
)
_LANDSLIDES_CSV = (
    "event_id,event_date,location_accuracy,latitude,longitude\n7,3/13/2024 20:00,5km,14,120\n"
)
_SETTINGS = """model = "m"
detection = {sensitivity = "high", weak_topics = ["flood"]}
spark.conf = {"a.b" = "c"}
export = {url = "jdbc:mysql://db/x", user = "u"}
[[receivers]]
name = "desk"
cap_folder = "cap"
area = {lat = 1, lon = 2, radius_km = 3.5}
"""


def _parse_posts(path, options):
    for table in read_posts(path, options):
        table.validate(full=True)
        table.to_pylist()


def _parse_reports(path, options):
    """Parse the reports in `path`, and check that they can be stored and matched."""
    reports = list(merge_report_revisions(read_report_file(str(path), options)).values())
    stored = pa.Table.from_pylist(list(map(msgspec.structs.asdict, reports)), REPORTS.schema)
    stored.to_pylist()
    for topic in ("earthquake", "flood"):
        ReportMatcher(reports).corroborate_event(make_earthquake_event(topic=topic))


PARSERS = {
    "posts": _parse_posts,
    "reports": _parse_reports,
    "onsets": lambda path, options: read_onset_labels(path, options, ["flood"]),
    "settings": lambda path, _: load_settings(path),
}


def build_seed_corpus(parser, data_directory=None):
    """Return valid files for `parser`: synthetic ones, and prefixes from `data_directory`."""
    envelopes = [
        make_bluesky_record("a"),
        make_bluesky_record("a", text=None),
        make_heartbeat(_ROWS[0]["created_at"]),
        *_ROWS,
    ]
    synthetic = {
        "posts": [
            _to_json_lines(envelopes),
            _to_json_lines(_ROWS * 40),
            json.dumps({"posts": _ROWS}, indent=1),
            _POSTS_CSV,
        ],
        "reports": [
            make_geojson_feed(make_usgs_feature()),
            make_cap_alert(),
            make_cap_alert(message_type="Update", referenced_id="v"),
            _EARTHQUAKES_CSV,
            _LANDSLIDES_CSV,
        ],
        "onsets": ["kind,start,end,topic\nonset,2016-06-13 03:25:57,2016-06-13 04:00,flood\n"],
        "settings": [_SETTINGS],
    }
    corpus = [text.encode() for text in synthetic[parser]]
    corpus += [_make_workbook(), _make_parquet()] if parser == "posts" else []
    if data_directory and parser == "posts":
        files = [
            file for file in sorted(data_directory.glob("formats/*/*")) if "limit" not in file.name
        ]
        corpus += [_read_prefix(file) for file in files]
    if data_directory and parser == "reports":
        files = ["gdacs/*.geojson", "cap/*cap1*.xml"]
        corpus += [
            f.read_bytes()
            for name in files
            for f in sorted(data_directory.glob(f"catalogs/{name}"))
        ]
        corpus += [make_rss_feed("Floods kill three in Houston").encode()]
        for name, tag in (("gdacs/rss", b"item"), ("cap/nws_atom", b"entry")):
            feed = next(data_directory.glob(f"catalogs/{name}*")).read_bytes().split(b"</%b>" % tag)
            corpus.append((b"</%b>" % tag).join([feed[0], feed[-1]]))
    return corpus


def find_crashes(parser, path, round_count, seed=0, data_directory=None):
    """Yield the content and the traceback of each file that raises other than TocsinError."""
    random = Random(seed)
    corpus = build_seed_corpus(parser, data_directory)
    for _ in range(round_count):
        content = random.choice(corpus)
        for _ in range(random.choice([1, 1, 2, 4])):
            content = _mutate_content(content, random)
        path.write_bytes(gzip.compress(content, 1) if random.random() < 0.05 else content)
        try:
            PARSERS[parser](path, random.choice(_OPTIONS))
        except TocsinError:
            pass
        except Exception:
            yield content, traceback.format_exc()


def _mutate_content(content, random):
    if content.startswith(b"PK") and random.random() < 0.9:
        return _mutate_zip_member(content, random)
    strategy = random.random()
    index = random.randrange(len(content) + 1)
    if strategy < 0.7 and (mutated := _mutate_json_value(content, random)):
        return mutated
    if strategy < 0.7 and (cells := list(_CELL.finditer(content))):
        start, stop = random.choice(cells).span()
        value = str(random.choice(_VALUES)).encode(errors="surrogatepass")
        return content[:start] + value + content[stop:]
    if strategy < 0.9:
        return (
            content[:index] + random.choice(_SPECIAL_BYTES) + content[index + random.randrange(3) :]
        )
    return content[:index] + content[random.randrange(len(content) + 1) :]


def _mutate_json_value(content, random):
    """Replace one value, at any depth, of one JSON record."""
    for records in ([content], content.splitlines()):
        try:
            index = random.randrange(len(records))
            container = root = [json.loads(records[index])]
        except ValueError:
            continue
        key = 0
        while isinstance(container[key], dict | list) and container[key] and random.random() < 0.9:
            container = container[key]
            key = random.choice(
                list(container) if isinstance(container, dict) else range(len(container))
            )
        container[key] = random.choice(_VALUES)
        return b"\n".join([*records[:index], json.dumps(root[0]).encode(), *records[index + 1 :]])
    return None


def _mutate_zip_member(content, random):
    try:
        members = _read_zip_members(content)
        name = random.choice([*members, *["xl/worksheets/sheet1.xml"] * 8])
        member = members[name]
    except Exception:  # The archive is already corrupt.
        return content
    return _build_zip(members | {name: _mutate_content(member, random)})


def _to_json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def _read_prefix(file):
    is_json_lines = file.suffix == ".jsonl"
    return b"".join(file.read_bytes().splitlines(True)[: 2 if is_json_lines else None])[:50_000]


def _make_workbook():
    book = openpyxl.Workbook()
    for row in (_ROWS[0], *(row.values() for row in _ROWS)):
        book.active.append(list(row))
    book.save(buffer := io.BytesIO())
    members = _read_zip_members(buffer.getvalue())
    # Remove the save time, so that the files depend only on the seed.
    members["docProps/core.xml"] = re.sub(
        rb">2[^<]*Z<", b">2024-03-01<", members["docProps/core.xml"]
    )
    return _build_zip(members)


def _read_zip_members(content):
    book = zipfile.ZipFile(io.BytesIO(content))
    return {name: book.read(name) for name in book.namelist()}


def _build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as book:
        for name, member in members.items():
            book.writestr(zipfile.ZipInfo(name), member)
    return buffer.getvalue()


def _make_parquet():
    parquet.write_table(pa.Table.from_pylist(_ROWS), buffer := io.BytesIO())
    return buffer.getvalue()


def main(round_count=2000, seed=0):
    logging.disable()
    data_directory = os.environ.get("TOCSIN_DATA")
    seen = set()
    with tempfile.TemporaryDirectory() as directory:
        for parser in PARSERS:
            for content, trace in find_crashes(
                parser,
                Path(directory, "f"),
                round_count,
                seed,
                data_directory and Path(data_directory),
            ):
                if (frames := tuple(re.findall(r'File ".*', trace))) not in seen:
                    seen.add(frames)
                    print(f"{parser}: {content[:300]!r}\n{trace}")
    print(
        f"{round_count:,} files for each of {len(PARSERS)} parsers: {len(seen)} distinct crashes."
    )
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
