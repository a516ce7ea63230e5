"""Small files that expand to gigabytes are rejected by a process with a memory limit."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from tocsin.errors import TocsinError
from tocsin.posts import byte_streams, read_posts, xlsx_reader
from tocsin.posts.parquet_reader import read_parquet

POST = b'{"created_at": "2024-02-01T12:00:01Z", "text": "a"}'
SHEET_MEMBER = "xl/worksheets/sheet1.xml"
MEMORY_LIMITED_SCRIPT = r"""
import json, re, resource, sys
from pathlib import Path
from tocsin.corroboration.report_file_reader import read_report_file
from tocsin.errors import TocsinError
from tocsin.posts import ReadOptions, read_posts, read_string_table
from tocsin.posts import csv_reader, parquet_reader, xlsx_reader  # loaded before the limit
from tocsin.config.settings import load_settings

def summarize_posts(path):
    posts, rejects, _ = read_posts(path)
    return f"{len(posts)} posts. {rejects.select(['position', 'cause']).to_pylist()}"

readers = {"posts": summarize_posts, "table": read_string_table, "settings": load_settings}
readers["feed"] = lambda path: read_report_file(str(path), ReadOptions())
summarize_posts(sys.argv[1])
used_bytes = int(re.search(r"VmData:\s*(\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + (600 << 20),) * 2)
outcomes = {}
for path in map(Path, sys.argv[2:]):
    try:
        outcomes[path.name] = str(readers[path.suffix[1:]](path))
    except (TocsinError, MemoryError) as error:
        outcomes[path.name] = repr(error)
print(json.dumps(outcomes))
"""


def make_large_gzip(prefix, filler, megabytes, suffix=b""):
    member = gzip.compress(filler * ((4 << 20) // len(filler)), 1)
    return gzip.compress(prefix) + member * (megabytes // 4) + gzip.compress(suffix)


def make_workbook(edit_xml):
    book = openpyxl.Workbook()
    book.active.append(["created_at", "text"])
    book.active.append(["2024-02-01T12:00:01Z", "a"])
    book.save(original := io.BytesIO())
    with (
        zipfile.ZipFile(original) as parts,
        zipfile.ZipFile(edited := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name in parts.namelist():
            archive.writestr(
                name, edit_xml(parts.read(name)) if name == SHEET_MEMBER else parts.read(name)
            )
    return edited.getvalue()


def make_large_row_parquet():
    table = pa.table({"created_at": [1_700_000_001], "text": ["a" * (17 << 20)]})
    parquet.write_table(table, buffer := io.BytesIO(), compression="zstd")
    return buffer.getvalue()


def make_dictionary_parquet(size, row_count):
    """The first row is null, so the value is only in the dictionary."""
    texts = pa.DictionaryArray.from_arrays([None] + [0] * row_count, ["a" * size])
    table = pa.table({"created_at": [1_700_000_001] * len(texts), "text": texts})
    table = table.append_column("tags", pa.ListArray.from_arrays(range(len(texts) + 1), texts))
    parquet.write_table(table, buffer := io.BytesIO(), compression="zstd", store_schema=False)
    return buffer.getvalue()


def make_delta_parquet(size, row_count, arrow_type=None, null_count=0):
    """Each text is encoded as a prefix that is the entire previous text."""
    long_text = pa.array(["a" * size], arrow_type)
    texts = pa.chunked_array([pa.nulls(null_count, long_text.type), *[long_text] * row_count])
    parquet.write_table(
        pa.table({"text": texts}),
        buffer := io.BytesIO(),
        compression="zstd",
        use_dictionary=False,
        column_encoding="DELTA_BYTE_ARRAY",
    )
    return buffer.getvalue()


def make_wide_csv(columns, row_count):
    return b"created_at,text" + b",x" * (columns - 2) + b"\n" * row_count + b"1700000001,a\n"


ENTITIES = b"".join(b'<!ENTITY e%d "%b">' % (n + 1, b"&e%d;" % n * 10) for n in range(9))
CASES = {
    "line.posts": (
        lambda: make_large_gzip(POST + b"\n", b"a", 640, b"\n" + POST),
        "2 posts. [{'position': 'line 2', 'cause': 'the record is larger than the limit of 16 MiB",
    ),
    "gap.posts": (lambda: make_large_gzip(b"[" + POST, b" ", 2048), "no further record follows"),
    "wide and empty.posts": (lambda: make_wide_csv(2000, 30_000), "1 posts. []"),
    "too wide.posts": (lambda: make_wide_csv(16_385, 1), "over the limit of 16,384"),
    "row.posts": (make_large_row_parquet, "row 1: the record is larger than the limit"),
    "dictionary.posts": (
        lambda: make_dictionary_parquet(17 << 20, 100),
        "larger than the limit of 16 MiB",
    ),
    "dictionary.table": (lambda: make_dictionary_parquet(100_000, 30_000), "limit of 256 MiB"),
    "prefix.posts": (lambda: make_delta_parquet(17 << 20, 1, null_count=9), "the limit of 16 MiB"),
    "prefix.table": (
        lambda: make_delta_parquet(100_000, 10_000, null_count=20_000),
        "limit of 256 MiB",
    ),
    "fixed.table": (lambda: make_delta_parquet(100_000, 10_000, pa.binary(100_000)), "of 256 MiB"),
    "cell.posts": (
        lambda: make_workbook(lambda xml: xml.replace(b"<row", b" " * (17 << 20) + b"<row")),
        "100 times its size",
    ),
    "entities.posts": (
        lambda: make_workbook(lambda xml: b'<!DOCTYPE w [<!ENTITY e0 "a">%b]>%b' % (ENTITIES, xml)),
        "not an xlsx workbook",
    ),
    "long.table": (
        lambda: make_large_gzip(b"text,label\n", b"a" * 999 + b",1\n", 2048),
        "limit of 256 MiB",
    ),
    "long.feed": (lambda: make_large_gzip(b"<rss>", b" ", 2048), "over 64 MiB"),
    "tags.feed": (lambda: make_large_gzip(b"<rss>", b"<a/>", 48, b"</rss>"), "over 2,000,000 tags"),
    "deep xml.feed": (lambda: b"<rss>" + b"<item>" * 500_000, "more than 100 levels"),
    "deep json.feed": (lambda: b'{"a":' * 500_000, "nested too deeply"),
    "long.settings": (lambda: b"#" * (2 << 20), "limit of 1 MiB"),
    "deep.settings": (lambda: b"a = " + b"[" * 500_000, "nested too deeply"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    (directory / "small").write_bytes(POST)
    for name, (make_content, _) in CASES.items():
        (directory / name).write_bytes(make_content())
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, "small", *CASES]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux's RLIMIT_DATA")
@pytest.mark.parametrize("case", CASES)
def test_oversized_input_is_rejected_within_the_memory_limit(outcomes, case):
    assert CASES[case][1] in outcomes[case]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_delta_encoded_parquet_matches_plain_encoding(version):
    texts = [None if number % 7 else f"post {number}" for number in range(5000)]
    columns = {
        "text": texts,
        "user": [{"name": text} for text in texts],
        "tags": [[text] for text in texts],
        "view": pa.array(texts, pa.string_view()),
        "json": pa.array(["{}"] * len(texts), pa.json_()),
        "price": pa.array(range(len(texts)), pa.decimal128(30)),
        "bytes": [b"\xff"] * len(texts),
    }
    plain, delta = io.BytesIO(), io.BytesIO()
    parquet.write_table(pa.table(columns), plain, 3000)
    page_options = {"data_page_size": 100, "data_page_version": version, "use_dictionary": False}
    parquet.write_table(
        pa.table(columns), delta, 3000, column_encoding="DELTA_BYTE_ARRAY", **page_options
    )
    assert [*read_parquet(delta)][1].table == [*read_parquet(plain)][1].table


def test_decompression_stops_at_the_unstreamed_limit(write_file, monkeypatch):
    monkeypatch.setattr(byte_streams, "MAX_UNSTREAMED_BYTES", 20 << 20)
    rejects = read_posts(write_file(make_large_gzip(POST + b"\n", b"a", 4096))).rejects
    assert "a line goes on for over" in rejects["cause"][-1].as_py()
    with pytest.raises(TocsinError, match="Give it as a plain file"):
        read_posts(write_file(make_large_gzip(b"PAR1\x15", b"\0", 4096)))


def test_oversized_workbook_raises(write_file, monkeypatch):
    monkeypatch.setattr(xlsx_reader, "MAX_SHEET_ROWS", 20_000)
    with pytest.raises(TocsinError, match="more than the limit of 20,000 rows"):
        read_posts(
            write_file(
                make_workbook(lambda xml: xml.replace(b'<row r="2"', b'<row r="2000000000"'))
            )
        )
    monkeypatch.setattr(xlsx_reader, "MAX_UNSTREAMED_BYTES", 1000)
    with pytest.raises(TocsinError, match="unpacks to more than the limit"):
        read_posts(write_file(make_workbook(bytes)))


def test_limit_lines_per_block_splits_at_line_ends():
    blocks = [b"a\nb\nc\nd\n", None, b"e\nf\ng\n"]
    assert list(byte_streams.limit_lines_per_block(blocks, 2)) == [
        b"a\nb\n",
        b"c\nd\n",
        None,
        b"e\nf\n",
        b"g\n",
    ]
