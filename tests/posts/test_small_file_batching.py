import gzip
import json

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from xxhash import xxh3_128_hexdigest

from tocsin.posts import ReadOptions, jsonl_reader, plan_splits, read_posts, read_split
from tocsin.posts.schema import concat_parsed_batches
from tocsin.posts.small_file_batching import read_small_files_in_bulk

ISO_TIMESTAMP = "2024-02-01T12:00:01Z"
POST = {"id": "1", "created_at": ISO_TIMESTAMP, "text": "Temblor"}
CSV_HEADER = "id,time,text\n"
HEARTBEAT = {"tocsin": 1, "received_at": ISO_TIMESTAMP, "source": "bluesky"}
REGULAR_FILES = {
    "with ids": [POST, POST | {"id": "2", "lang": "es"}],
    "without ids": [{"created_at": ISO_TIMESTAMP, "text": "Temblor"}] * 2,
    "renamed": [{"tweet_id": "1", "timestamp": 1706788801, "body": "Temblor"}],
    "own platform": [POST | {"platform": "mine"}],
    "split time": [{"date": "2024-02-01", "time": "12:00:01", "text": "a"}],
    "split hora": [{"date": "2024-02-01", "hora": "12:00:01", "text": "a"}],
    "tweet": [POST | {"id_str": "20", "user": {}}],
    "envelopes": [HEARTBEAT, HEARTBEAT | {"record": POST}],
    "heartbeats": [HEARTBEAT],
    "gzip": gzip.compress(json.dumps(POST).encode()),
    "array": json.dumps([POST, POST], indent=1),
    "csv": f'{CSV_HEADER}1,{ISO_TIMESTAMP},"a\n""b"""\n\n2,{ISO_TIMESTAMP},c',
    "csv without ids": CSV_HEADER + f",{ISO_TIMESTAMP},a\n" * 2,
}
IRREGULAR_FILES = {
    "_id first": [{"_id": "a"} | POST],
    "_id last": [POST | {"_id": "a"}],
    "own output": [POST | {"post_key": "a" * 32, "platform": "twitter"}],
    "untimed": [{"text": "a"}, {"text": "a"}],
    "malformed": json.dumps(POST) + '\n{"text\n',
    "empty": "",
    "header alone": CSV_HEADER,
    "titled": f"{CSV_HEADER}id,text,time,author\n1,a,{ISO_TIMESTAMP},ana\n",
    "stray quote": f'{CSV_HEADER}1,{ISO_TIMESTAMP},"a\n',
    "closing quote": f'{CSV_HEADER}1,{ISO_TIMESTAMP},a"\n',
    "padded": CSV_HEADER + f"1251950000000000000,{ISO_TIMESTAMP},a\n" * 2,
    "formula error": f"{CSV_HEADER}1,{ISO_TIMESTAMP},#NAME?\n",
    "no time": CSV_HEADER + ",,a\n" * 2,
    "carriage return": f"{CSV_HEADER}1,{ISO_TIMESTAMP},a\r2,{ISO_TIMESTAMP},b\n",
    "day first": [POST | {"created_at": "13/02/2024 10:00"}],
    "ambiguous": [POST | {"created_at": "01/02/2024 10:00"}],
    "dates": [POST | {"created_at": "2024-02-01"}],
    "minutes": [POST | {"created_at": "2024-02-01T12:01:00Z"}] * 20,
    "hours": [POST | {"created_at": f"2024-02-01T1{n % 2}:00:00Z"} for n in range(20)],
    "rounded id": [POST | {"id": "1.25E+18"}],
}
ALL_FILES = REGULAR_FILES | IRREGULAR_FILES
OPTIONS = [ReadOptions(), ReadOptions(need_time=False), ReadOptions(columns={"lang": "lang"})]


def batches_to_lists(batches):
    return [table.to_pylist() for table in concat_parsed_batches(batches)]


def test_regular_files_are_read_in_bulk_and_a_malformed_one_is_not(write_file):
    paths = [write_file(ALL_FILES[kind], kind) for kind in ["malformed", *REGULAR_FILES]]
    was_read = list(map(bool, read_small_files_in_bulk(plan_splits(paths))))
    assert was_read == [False] + [True] * len(REGULAR_FILES)


@pytest.fixture
def assert_bulk_parity(write_file, monkeypatch, caplog):
    monkeypatch.setattr(jsonl_reader, "_MIN_ARROW_BLOCK_BYTES", 32)

    def compare_results(kinds, options):
        splits = plan_splits([write_file(ALL_FILES[kind], kind) for kind in kinds], options)
        for split, bulk_batches in zip(splits, read_small_files_in_bulk(splits), strict=True):
            if bulk_batches:
                assert batches_to_lists(bulk_batches) == batches_to_lists(read_split(split))
        assert not caplog.text

    return compare_results


@pytest.mark.parametrize("kind", IRREGULAR_FILES)
def test_irregular_file_keeps_its_rejects_and_warnings(assert_bulk_parity, kind):
    for options in OPTIONS:
        assert_bulk_parity(
            ["with ids", "csv", kind, "day first" if kind == "ambiguous" else kind], options
        )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    st.lists(st.sampled_from([*REGULAR_FILES]), min_size=2, max_size=3), st.sampled_from(OPTIONS)
)
@example(["own output", "own platform"], OPTIONS[0])
@example(["split time", "split hora"], OPTIONS[0])
def test_bulk_reading_matches_single_file_reading(assert_bulk_parity, kinds, options):
    assert_bulk_parity(kinds * 2, options)


@pytest.mark.parametrize("header", ["ID;Text;Time;User name;note,{},x", "id;text;time;lang;,{},x"])
def test_file_with_a_later_header_uses_its_own_dialect(write_file, header):
    row = f"1;Temblor;{ISO_TIMESTAMP};ana;a,{ISO_TIMESTAMP},x"
    late_header_csv = f"{CSV_HEADER}{header.format(ISO_TIMESTAMP)}\n{row}\n"
    paths = [write_file(ALL_FILES["csv"], "a"), write_file(late_header_csv, "b")]
    assert read_posts(paths).posts["text"][-1].as_py() == "Temblor"


@pytest.mark.parametrize("size", [2, 200])
def test_partly_null_post_key_preserves_the_stored_keys(write_file, size):
    """A large block takes `platform` from every row, and a small one only from those with a key."""
    rows = [POST | {"id": str(n), "platform": "twitter"} for n in range(size)]
    rows[0] |= {"post_key": "a" * 32}
    paths = [write_file(rows, "a"), *(write_file([POST] * 200, name) for name in "bc")]
    single_file_posts = read_posts(paths[0]).posts
    assert (single_file_posts["post_key"][1].as_py() == xxh3_128_hexdigest(b"twitter\x001")) == (
        size == 200
    )
    assert read_posts(paths).posts[:size] == single_file_posts


def test_colliding_aliases_are_resolved_per_file(assert_bulk_parity):
    assert_bulk_parity(["_id first", "_id last"], OPTIONS[0])
