"""Every input format yields the same posts."""

import bz2
import csv
import gzip
import io
import json
import lzma
from compression import zstd
from datetime import UTC, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from tocsin.errors import TocsinError
from tocsin.posts import (
    ReadOptions,
    byte_streams,
    jsonl_reader,
    parse_dataframe,
    read_posts,
    read_string_table,
)

COLUMN_NAMES = ["id", "created_at", "text", "author", "lat", "lon"]
ROWS = [
    ["1251954312772812801", "2016-06-13T03:25:57Z", "Está temblando, qué susto", "ana", 12.5, -86],
    ["2", "2016-06-13T03:26:01Z", 'He said "run";\nwe ran', "bo", None, None],
    ["3", "2016-06-14T13:26:09Z", "NA", None, -23.65, -70.4],
]
RECORDS = [dict(zip(COLUMN_NAMES, row, strict=True)) for row in ROWS]
ZSTD_LONG_WINDOW = {zstd.CompressionParameter.window_log: 31}
JSON_LINES = "".join(f"{json.dumps(record)}\n" for record in RECORDS)
ISO_TIMESTAMP = "2024-02-01T12:00:00Z"
TEXT_ONLY_OPTIONS = ReadOptions(need_time=False)
allow_function_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def make_csv(rows=(COLUMN_NAMES, *ROWS), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def make_workbook(*sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        worksheet = book.create_sheet()
        for row in rows:
            worksheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def make_parquet(table):
    parquet.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def compress_with_long_window(content):
    compressor = zstd.ZstdCompressor(options=ZSTD_LONG_WINDOW)
    return compressor.compress(content) + compressor.flush()


def make_datetime_rows(zone):
    return [[row[0], datetime.fromisoformat(row[1]).replace(tzinfo=zone), *row[2:]] for row in ROWS]


CONTENT_BY_FORMAT = {
    "csv": make_csv(),
    "tsv": make_csv(delimiter="\t"),
    "all quoted": make_csv(quoting=csv.QUOTE_ALL),
    "decimal commas": make_csv(delimiter=";").replace(".", ","),
    "byte order mark": make_csv().encode("utf-8-sig"),
    "Excel's Unicode text": make_csv(delimiter="\t").encode("utf-16"),
    "Excel for Mac": make_csv(lineterminator="\r\n").replace("\r\n", "\r"),
    "title": f"sep=,\nMy export,,,,,\n\n{make_csv()}",
    "empty rows": make_csv([COLUMN_NAMES, [], ROWS[0], [""] * 6, [" "], *ROWS[1:], []]),
    "concatenated files": make_csv([COLUMN_NAMES, ROWS[0], COLUMN_NAMES, *ROWS[1:]]),
    "column aliases": make_csv(
        [["Tweet ID", "Timestamp", " Tweet ", "USER", "Latitude", "lng"], *ROWS]
    ),
    "R's blanks": make_csv(
        [COLUMN_NAMES, *[["NA" if c is None else c for c in row] for row in ROWS]]
    ),
    "escaped ids": make_csv([COLUMN_NAMES, *[[f'="{row[0]}"', *row[1:]] for row in ROWS]]),
    "no last line end": make_csv().rstrip(),
    "gzip": gzip.compress(make_csv().encode()),
    "bzip2": bz2.compress(JSON_LINES.encode()),
    "xz": lzma.compress(JSON_LINES.encode()),
    "zstd": zstd.compress(JSON_LINES.encode()),
    "zstd --long=31": compress_with_long_window(JSON_LINES.encode()),
    "pzstd": b"P*M\x18\4\0\0\0size" + zstd.compress(make_csv().encode()),
    "lines from Windows": JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "NaN": JSON_LINES.replace("null", "NaN"),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "page": json.dumps({"count": 3, "posts": RECORDS}, indent=1),
    "reply with a message": json.dumps(
        {"message": "ok", "timestamp": ISO_TIMESTAMP, "posts": RECORDS}
    ),
    "MongoDB's dates": [
        record | {"created_at": {"$date": record["created_at"]}} for record in RECORDS
    ],
    "numbers for ids": [record | {"id": int(record["id"])} for record in RECORDS],
    "nested author": [record | {"author": {"username": record["author"]}} for record in RECORDS],
    "xlsx": make_workbook([["My export"], [], COLUMN_NAMES, *make_datetime_rows(None)]),
    "xlsx in sheets": make_workbook(
        [["Notes"]], [COLUMN_NAMES, ROWS[0]], [COLUMN_NAMES, *ROWS[1:]]
    ),
    "parquet": make_parquet(
        pa.Table.from_pandas(pd.DataFrame(make_datetime_rows(UTC), columns=COLUMN_NAMES))
    ),
}


@pytest.mark.parametrize("format_name", CONTENT_BY_FORMAT)
def test_every_format_yields_the_same_posts(write_file, format_name):
    expected = read_posts(write_file(JSON_LINES)).posts
    posts, rejects, _ = read_posts(write_file(CONTENT_BY_FORMAT[format_name]))
    assert (posts.to_pylist(), len(rejects)) == (expected.to_pylist(), 0)
    assert [
        list(row.values()) for row in posts.select(COLUMN_NAMES).to_pylist()
    ] == make_datetime_rows(UTC)


def test_non_utf8_file_fails_without_the_encoding_option(write_file):
    path = write_file(make_csv().encode("cp1252"))
    with pytest.raises(TocsinError, match=r"not UTF-8.*--encoding"):
        read_posts(path)
    posts = read_posts(path, ReadOptions(encoding="cp1252")).posts
    assert posts["text"][0].as_py() == ROWS[0][2]


def test_single_non_utf8_row_is_a_reject(write_file):
    path = write_file(
        make_csv().encode() + f"4,{ISO_TIMESTAMP},é,,,\n5,{ISO_TIMESTAMP},".encode() + b"\xe9,,,\n"
    )
    posts, rejects, _ = read_posts(path)
    assert (len(posts), rejects["position"].to_pylist()) == (4, ["row 6"])


@pytest.mark.parametrize("delimiter", ",\t")
def test_stray_quote_does_not_merge_rows(write_file, delimiter):
    texts = ['"It shook', "calm", '5" of rain', '"Run" she said', '"open']
    texts += ["between", 'closed"'] * (delimiter == "\t")
    path = write_file(
        f"time{delimiter}text\n" + "".join(f"{ISO_TIMESTAMP}{delimiter}{text}\n" for text in texts)
    )
    assert read_posts(path).posts["text"].to_pylist() == texts


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        (f'{ISO_TIMESTAMP},"a\n{ISO_TIMESTAMP},b\n{ISO_TIMESTAMP},c"\n', "two stray quotes"),
        (f"{ISO_TIMESTAMP},#NAME?\n", "an error such as #NAME?"),
        (f'{ISO_TIMESTAMP},"M 5.1\n2024-02-01 12:00 UTC, 10 km deep"\n', None),
    ],
)
def test_corrupted_text_logs_a_warning(write_file, caplog, rows, warning):
    caplog.set_level("WARNING", "tocsin")
    assert len(read_posts(write_file(f"time,text\n{rows}")).posts) == 1
    assert warning in caplog.text if warning else not caplog.text


def test_row_with_too_many_cells_is_stored_as_a_reject(write_file):
    path = write_file(
        f"time,text\n{ISO_TIMESTAMP},a\n{ISO_TIMESTAMP},b, and c\n{ISO_TIMESTAMP},d,,\n"
    )
    posts, rejects, _ = read_posts(path)
    assert posts["text"].to_pylist() == ["a", "d"]
    assert (rejects["position"][0].as_py(), rejects["record"][0].as_py()) == (
        "row 3",
        f"{ISO_TIMESTAMP},b, and c\n",
    )


def test_spaces_after_delimiters_are_trimmed(write_file):
    path = write_file(f'time, text\n{ISO_TIMESTAMP}, a\n{ISO_TIMESTAMP}, "b, c"\n')
    assert read_posts(path).posts["text"].to_pylist() == ["a", "b, c"]


def test_missing_column_error_lists_the_columns(write_file):
    path = write_file(f"Tweet,When posted\na,{ISO_TIMESTAMP}\n", "posts.csv")
    with pytest.raises(TocsinError) as error:
        read_posts(path)
    assert str(error.value).endswith(
        'posts.csv: no time column among "Tweet", "When posted". Name it with --time-column.'
    )
    columns = {"created_at": "when posted"}
    assert len(read_posts(path, ReadOptions(columns=columns)).posts) == 1
    with pytest.raises(TocsinError, match='no column "Who" among'):
        read_posts(path, ReadOptions(columns=columns | {"author": "Who"}))


def test_workbook_dates_without_a_time_raise(write_file):
    day = datetime(2024, 2, 1, tzinfo=UTC).date()
    with pytest.raises(TocsinError, match="no time of day"):
        read_posts(write_file(make_workbook([["date", "text"], [day, "a"]])))


def test_plain_text_yields_one_post_per_line(write_file):
    lines = ["[BREAKING] it shook, twice", '"so, text, me', "{sigh}", "same", "same"]
    path = write_file("\r\n\r\n".join(lines), "posts.txt")
    assert read_posts(path, TEXT_ONLY_OPTIONS).posts["text"].to_pylist() == lines


def test_table_without_a_text_column_is_not_read_as_plain_text(write_file):
    with pytest.raises(TocsinError, match="no text column"):
        read_posts(write_file("id,author,said\n1,ana,hello\n"), TEXT_ONLY_OPTIONS)


def test_invalid_coordinates_are_null_with_a_warning(write_file, caplog):
    path = write_file("text,lat,lon\na,91,0\nb,north,2\nc,0,0\nd,1,\n")
    posts = read_posts(path, TEXT_ONLY_OPTIONS).posts
    assert posts["lat"].null_count == posts["lon"].null_count == 4
    assert "not a pair of degrees" in caplog.text


def test_malformed_array_element_does_not_affect_the_others(write_file):
    for content in (json.dumps(RECORDS), json.dumps(RECORDS, indent=1)):
        posts, rejects, _ = read_posts(write_file(content.replace('"bo"', "bo")))
        assert (len(posts), rejects["position"].to_pylist()) == (2, ["record 2"])
        posts, rejects, _ = read_posts(write_file(content[:-20]))
        assert (len(posts), rejects["position"].to_pylist()) == (2, ["record 3"])


@pytest.mark.parametrize("format_name", ["csv", "title", "Excel's Unicode text", "array", "xlsx"])
def test_read_string_table_supports_every_table_format(write_file, format_name):
    table = read_string_table(write_file(CONTENT_BY_FORMAT[format_name]))
    assert table.column_names == COLUMN_NAMES
    assert table["author"].to_pylist() == ["ana", "bo", ""]
    assert table["lon"].to_pylist() == ["-86", "", "-70.4"]


def test_header_with_unknown_names_is_found_below_a_title(write_file):
    table = read_string_table(
        write_file("Labels, round 2\n\nFrase;Clase\nse fue la luz, ya;1\ntext;0\n")
    )
    assert table.to_pydict() == {"Frase": ["se fue la luz, ya", "text"], "Clase": ["1", "0"]}


def test_comment_rows_are_not_the_header(write_file):
    table = read_string_table(
        write_file("# Exported on Monday\n# Source: us\nstart,end\n1,\n2,3\n")
    )
    assert table.column_names == ["start", "end"]


def test_full_width_title_is_not_the_header(write_file):
    table = read_string_table(write_file("Labels, round 2\n\ntext,label\na,1\n"))
    assert table.to_pydict() == {"text": ["a"], "label": ["1"]}


def test_read_string_table_raises_on_an_invalid_row(write_file):
    with pytest.raises(TocsinError, match="row 3: 3 cells under a header of 2"):
        read_string_table(write_file("text,label\na,1\nb, c,0\n"))


def test_dataframes_and_arrow_tables_match_files(write_file):
    expected = read_posts(write_file(JSON_LINES)).posts
    frame = pd.DataFrame(make_datetime_rows(UTC), columns=COLUMN_NAMES)
    mixed = frame.assign(id=[ROWS[0][0], 2, 3.0]).astype({"author": "category"})
    for data in (
        frame,
        frame.set_index("created_at"),
        mixed,
        pa.Table.from_pandas(frame),
        expected,
    ):
        assert parse_dataframe(data).posts.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("container", [list, iter, pd.Series, pa.array])
def test_in_memory_texts_keep_their_order(container):
    posts, rejects, _ = parse_dataframe(container(["b", "", None, "b"]), TEXT_ONLY_OPTIONS)
    assert (posts["text"].to_pylist(), rejects["position"].to_pylist()) == (
        ["b", "", "b"],
        ["row 3"],
    )


text_values = st.text(
    st.sampled_from("ab é😀,;\"'\n\t\\{}[]") | st.characters(min_codepoint=32, codec="utf-8")
)


@allow_function_fixtures
@given(st.lists(text_values, min_size=1, max_size=20), st.integers(64, 300))
def test_text_round_trips_in_every_format_and_chunk_size(
    write_file, monkeypatch, values, chunk_bytes
):
    monkeypatch.setattr(byte_streams, "CHUNK_BYTES", chunk_bytes)
    records = [{"id": str(n), "time": ISO_TIMESTAMP, "text": text} for n, text in enumerate(values)]
    rows = [list(records[0]), *(record.values() for record in records)]
    array = json.dumps(records, ensure_ascii=False, indent=1)
    for content in (
        records,
        array,
        make_csv(rows),
        make_csv(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    ):
        posts, rejects, _ = read_posts(write_file(content))
        assert (posts["text"].to_pylist(), len(rejects)) == (values, 0)


cell_values = st.sampled_from(
    [None, "", "a", "7", 7, 7.5, 1e18, 2**70, True, ISO_TIMESTAMP, 1.7e9, "\ud83d", [1], ["a"]]
)
field_overrides = st.dictionaries(
    st.sampled_from([*COLUMN_NAMES, "user", "date", "Time", "full_text", "x"]), cell_values
)


@allow_function_fixtures
@given(
    st.lists(field_overrides, min_size=1, max_size=4),
    st.sampled_from(["", "\n", "null\n", "{}\n", "{\n"]),
)
def test_arrow_and_msgspec_json_paths_agree(write_file, monkeypatch, overrides, irregular_line):
    base_record = {"id": "1", "created_at": ISO_TIMESTAMP, "text": "a"}
    lines = [
        json.dumps(base_record | override) + "\n" for override in [{}, *overrides] for _ in range(8)
    ]
    path, results = write_file("".join([*lines[:9], irregular_line, *lines[9:]])), []
    for min_block_bytes in (64, 1 << 30):
        monkeypatch.setattr(jsonl_reader, "_MIN_ARROW_BLOCK_BYTES", min_block_bytes)
        # Some draws have only round timestamps, which would otherwise fail the file.
        posts, rejects, _ = read_posts(path, ReadOptions(rounded_times=True))
        results.append((posts.to_pylist(), rejects["position"].to_pylist()))
    assert results[0] == results[1]


@allow_function_fixtures
@given(st.data())
@pytest.mark.parametrize(
    "format_name", ["csv", "gzip", "bzip2", "zstd", "indented array", "NaN", "xlsx", "parquet"]
)
def test_corrupt_file_yields_rejects_or_an_error_with_its_path(
    write_file, format_name, random_data
):
    content = bytearray(write_file(CONTENT_BY_FORMAT[format_name]).read_bytes())
    for _ in range(random_data.draw(st.integers(1, 3))):
        offset = random_data.draw(st.integers(0, len(content) - 1))
        content[offset : offset + random_data.draw(st.integers(0, 3))] = random_data.draw(
            st.binary(max_size=3)
        )
    path = write_file(bytes(content))
    try:
        error_message = read_posts(path).posts.validate(full=True)
    except TocsinError as error:
        error_message = str(error)
    assert error_message is None or error_message.startswith(str(path))
