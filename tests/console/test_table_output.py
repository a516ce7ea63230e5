import csv
import io
import json
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tocsin.console.table_output import print_tables

NOON = datetime(2024, 2, 1, 12, tzinfo=UTC)
TABLE = pa.table(
    {
        "at": [NOON, NOON.replace(microsecond=500), None],
        "score": pa.array([0.1, None, -2], pa.float32()),
        "words": [["a", "b"], [], None],
    }
)


@pytest.fixture
def print_to_terminal(capsys, monkeypatch):
    def capture_output(table, output_format=None):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", "40")
        print_tables(table, output_format)
        return capsys.readouterr().out

    return capture_output


def test_pipe_gets_json_lines_with_utc_timestamps(capsys):
    print_tables(TABLE)
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == [
        {"at": "2024-02-01T12:00:00Z", "score": 0.1, "words": ["a", "b"]},
        {"at": "2024-02-01T12:00:00.000500Z", "score": None, "words": []},
        {"at": None, "score": -2, "words": None},
    ]


def test_duplicate_column_names_both_appear(capsys):
    print_tables(pa.table([[1], [2]], names=['a"', 'a"']))
    assert list(json.loads(capsys.readouterr().out).values()) == [1, 2]


def test_csv_has_one_header_and_does_not_escape_numbers(capsys):
    print_tables([TABLE[:2], TABLE[2:]], "csv")
    header, first, _, last = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == TABLE.column_names
    assert (first, last) == (["2024-02-01T12:00:00Z", "0.1", '["a","b"]'], ["", "-2", ""])


def test_csv_escapes_formulas(capsys):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "＝1"]
    print_tables(pa.table({"=name": [*formulas, "a=b"]}), "csv")
    cells = [cell for (cell,) in csv.reader(io.StringIO(capsys.readouterr().out))]
    assert cells == [*(f"'{text}" for text in ["=name", *formulas]), "a=b"]


def test_terminal_gets_aligned_columns_within_its_width(print_to_terminal):
    lines = print_to_terminal(
        pa.table({"text": ["地震", "a\nb", "x" * 99], "n": [1, 20, 3]})
    ).splitlines()
    assert lines == [
        f"{'text':36}   n",
        f"地震{'':32}   1",
        f"{'a b':36}  20",
        f"{'x' * 35}…   3",
    ]


@pytest.mark.parametrize("output_format", ["table", "jsonl", "csv"])
def test_terminal_output_has_no_control_codes(print_to_terminal, output_format):
    output = print_to_terminal(pa.table({"text": ["a\x1b[2J\x9b\r\u202eb"]}), output_format)
    assert "[2J" in output
    assert output.replace("\n", "").isprintable()


def test_nested_timestamps_are_formatted_like_top_level_ones(capsys):
    rows = [[{"at": 1_000_000}, None, {"at": None}], None, []]
    nested = pa.array(rows, pa.list_(pa.struct([("at", pa.timestamp("us", "UTC"))])))
    print_tables(pa.table({"posts": pa.concat_arrays([nested, nested])[3:]}), "jsonl")
    assert capsys.readouterr().out.splitlines() == [
        '{"posts":[{"at":"1970-01-01T00:00:01Z"},null,{"at":null}]}',
        '{"posts":null}',
        '{"posts":[]}',
    ]
