import gzip
import json
import logging
import pickle
from compression import zstd

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from xxhash import xxh3_128_hexdigest

from tocsin.errors import TocsinError, UsageError
from tocsin.posts import (
    ReadOptions,
    byte_streams,
    plan_splits,
    read_batches,
    read_posts,
    read_split,
)
from tocsin.posts.limits import MAX_RECORD_BYTES, MAX_TEXT_BYTES
from tocsin.posts.schema import concat_parsed_batches

ISO_TIMESTAMP = "2024-02-01T12:00:00Z"


def make_post(number=None, **fields):
    return {"id": number and str(number), "created_at": ISO_TIMESTAMP, "text": "Temblor", **fields}


def make_line(number, **fields):
    return f"{json.dumps(make_post(number, **fields))}\n"


def read_by_split(path, size):
    splits = pickle.loads(pickle.dumps(plan_splits(path, split_bytes=size)))
    return concat_parsed_batches(batch for split in splits for batch in read_split(split))


def test_post_keys_match_the_stored_definition(write_file):
    tweet = make_post(id_str="20", user={})
    keys = read_posts(
        write_file([tweet, make_post(1, author="ana"), make_post(), make_post()])
    ).posts["post_key"]
    without_id = ["", "", "1706788800000000", "", "Temblor"]
    identities = [
        ["twitter", "20"],
        ["", "1", without_id[2], "ana", "Temblor"],
        without_id,
        [*without_id, "1"],
    ]
    assert keys.to_pylist() == [xxh3_128_hexdigest("\0".join(i).encode()) for i in identities]


def test_duplicates_are_dropped_and_logged(write_file, caplog):
    first, second = (
        write_file([make_post(1), make_post(2), make_post(1)], "a"),
        write_file(make_line(2) + "{\n" + make_line(3), "b"),
    )
    assert read_posts([first, second]).posts["id"].to_pylist() == ["1", "2", "3"]
    assert "3 posts, 1 reject, 2 duplicates." in caplog.text
    assert f"{second}, line 2: not JSON" in caplog.text


def test_same_id_with_different_authors_is_not_a_duplicate(write_file):
    paths = [write_file([make_post(1, author=name)], name) for name in ("ana", "bo")]
    assert len(read_posts(paths).posts) == 2


def test_identical_rows_without_ids_are_separate_posts_with_stable_ids(write_file):
    earlier = write_file([make_post(), make_post()], "earlier")
    overlapping = write_file(
        f"text,time\nother,{ISO_TIMESTAMP}\n" + f"Temblor,{ISO_TIMESTAMP}\n" * 3, "overlapping"
    )
    ids = read_posts([earlier, overlapping]).posts["id"].to_pylist()
    assert len(set(ids)) == len(ids) == 4
    assert ids[:2] == read_posts(earlier).posts["id"].to_pylist()


def test_rounded_ids_merge_neither_posts_nor_authors(write_file, caplog):
    posts = read_posts(
        write_file("id,user_id,time,text\n" + f"1.25E+18,9.1E+17,{ISO_TIMESTAMP},a\n" * 2)
    ).posts
    assert len(posts["id"].unique()) == posts["author"].null_count == 2
    assert "rounded the id column" in caplog.text


def test_zero_padded_ids_do_not_merge_posts(write_file, caplog):
    row = f"1251950000000000000,{ISO_TIMESTAMP},Temblor\n"
    once, twice = (
        read_posts(write_file("id,time,text\n" + row * n)).posts["post_key"] for n in (1, 2)
    )
    assert (len(twice.unique()), twice[0]) == (2, once[0])
    assert "rounded the id column" in caplog.text
    # Among unrounded ids, one that ends in zeros still identifies its post.
    unrounded_row = row.replace("0000,", "2801,")
    assert len(read_posts(write_file("id,time,text\n" + row * 2 + unrounded_row)).posts) == 2


def test_directories_and_globs_skip_hidden_and_incomplete_files(write_file, tmp_path):
    for number, name in enumerate(
        ["a[1].jsonl", "day/b.jsonl", "day/_c.jsonl", ".d", "_tmp/e.jsonl"], 1
    ):
        write_file([make_post(number)], name)
    write_file("", "empty")
    assert read_posts(tmp_path).posts["id"].to_pylist() == ["1", "2"]
    assert read_posts(tmp_path / "*/*.jsonl").posts["id"].to_pylist() == ["2"]
    assert read_posts(tmp_path / "_tmp/*.jsonl").posts["id"].to_pylist() == ["5"]
    assert read_posts(tmp_path / "a[1].jsonl").posts["id"].to_pylist() == ["1"]
    with pytest.raises(UsageError, match="no such file"):
        read_posts(tmp_path / "*.csv")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("time,text\n", "only a header"),
        ("[]", "is empty"),
        ([{"said": "a"}], 'line 1: no text column among "said"'),
        ([{"text": "a", "when": ISO_TIMESTAMP}], "--time-column"),
        ("time,text\nsoon\x1b[2J,a\n", r'row 2: "soon\\x1b\[2J" is not a date'),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"\xd0\xcf\x11\xe0\0\0\0", "Save it as xlsx"),
        (bytes(257) + b"ustar\0", "a tar archive"),
        (b"\x28\xb5\x2f\xfd", "compressed file is cut off"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 20, "cut off or damaged"),
        (gzip.compress(zstd.compress(b"text")), "compressed twice"),
        (
            f"time,id,text\n{ISO_TIMESTAMP},1,a\ntime,text,id\n",
            "row 3: the header comes again in another",
        ),
        (b"PAR1\x15\x04", "Parquet file is cut off"),
        (b"\x1f\x8b\x08", "compressed file is cut off"),
    ],
)
def test_unreadable_file_raises_with_the_cause(write_file, content, cause):
    with pytest.raises(TocsinError, match=cause):
        read_posts(write_file(content))


def test_truncated_gzip_yields_the_readable_posts_and_a_reject(write_file):
    compressed = gzip.compress("".join(map(make_line, range(1, 3001))).encode())
    posts, rejects, _ = read_posts(write_file(compressed[: len(compressed) // 2]))
    assert 1000 < len(posts) < 2000
    assert posts["id"].to_pylist() == [str(number + 1) for number in range(len(posts))]
    assert rejects["position"].to_pylist() == ["end of file"]


def test_malformed_line_in_a_large_file_is_stored_as_a_reject(write_file):
    lines = list(map(make_line, range(1, 5001)))
    lines[3210] = '{"text": "cut\n'
    posts, rejects, _ = read_posts(write_file("".join(lines)))
    assert len(posts) == 4999
    assert rejects["position"].to_pylist() == ["line 3211"]
    assert rejects["record"].to_pylist() == ['{"text": "cut']


def test_lone_surrogate_and_nul_are_replaced(write_file):
    assert read_posts(write_file([make_post(text="a\ud83d\0b")])).posts["text"].to_pylist() == [
        "a? b"
    ]


@pytest.mark.parametrize(
    ("make_record", "cause"),
    [
        (lambda: make_line(2, text="a" * (MAX_TEXT_BYTES + 1)), "longer than the limit of 128 KiB"),
        (lambda: make_line(2, text="a" * MAX_RECORD_BYTES), "larger than the limit of 16 MiB"),
        (lambda: f'{{"a":{"[" * 100_000}{"]" * 100_000}}}\n', "nested too deeply"),
    ],
)
def test_oversized_record_is_a_reject_and_reading_continues(write_file, make_record, cause):
    posts, rejects, _ = read_posts(
        write_file(make_line(1) + make_record() + make_line(3, text="a" * MAX_TEXT_BYTES))
    )
    assert (posts["id"].to_pylist(), rejects["position"].to_pylist()) == (["1", "3"], ["line 2"])
    assert cause in rejects["cause"][0].as_py()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    st.lists(st.sampled_from(["with id", "without id", "malformed", "blank"])), st.integers(20, 400)
)
def test_splits_of_any_size_yield_the_same_posts_and_keys(write_file, monkeypatch, kinds, size):
    monkeypatch.setattr(byte_streams, "CHUNK_BYTES", 100)
    irregular_lines = {"without id": make_line(None), "malformed": '{"a\n', "blank": "\n"}
    lines = (
        irregular_lines.get(kind) or make_line(n)
        for n, kind in enumerate(["with id"] * 7 + kinds, 1)
    )
    path = write_file("".join(lines))
    unsplit, splits = read_posts(path), read_by_split(path, size)
    assert len(plan_splits(path, split_bytes=size)) > 1
    assert splits.posts.to_pylist() == unsplit.posts.to_pylist()
    assert splits.rejects["record"].to_pylist() == unsplit.rejects["record"].to_pylist()


def test_parquet_is_split_by_row_group(tmp_path):
    table = pa.Table.from_pylist([make_post(number) for number in range(1, 101)])
    parquet.write_table(table, path := tmp_path / "posts", row_group_size=10)
    assert len(plan_splits(path, split_bytes=1000)) > 2
    assert read_by_split(path, 1000).posts.to_pylist() == read_posts(path).posts.to_pylist()


def test_unsplittable_formats_yield_one_split(write_file):
    lines = "".join(map(make_line, range(1, 50)))
    csv_text = "id,time,text\n" + f"1,{ISO_TIMESTAMP},a\n" * 50
    for content in (
        gzip.compress(lines.encode()),
        lines.encode("utf-16"),
        csv_text,
        [make_post()] * 50,
    ):
        assert len(plan_splits(write_file(content), split_bytes=100)) == 1


def test_read_split_reports_an_unreadable_file_as_a_reject(write_file):
    assert read_by_split(write_file("a,b\n1,2\n"), 100).rejects["position"].to_pylist() == ["file"]


def test_read_options_round_trip_through_json():
    options = ReadOptions(columns={"text": "Said"}, timezone="Asia/Tokyo", day_first=False)
    assert ReadOptions.from_json(options.to_json()) == options


def test_real_recording_yields_every_post(data, caplog):
    caplog.set_level(logging.INFO, "tocsin")
    read_posts(data / "streams/nicaragua-2016.jsonl.gz")
    assert "5,517 posts, 0 rejects, 0 duplicates." in caplog.text


def test_small_files_are_coalesced_even_if_a_later_one_fails(write_file):
    paths = [
        write_file([make_post(1)], "a"),
        write_file([make_post(2)], "b"),
        write_file(b"\xff\xd8\xff\xe0\0\0", "photo"),
    ]
    batches = read_batches(paths)
    assert next(batches).posts["id"].to_pylist() == ["1", "2"]
    with pytest.raises(TocsinError, match="photo"):
        next(batches)
