import csv
import json
import re
from datetime import UTC, datetime

import pytest

from tocsin.posts import parse_json_lines, read_posts

NOON = datetime(2024, 2, 1, 12, tzinfo=UTC)
ISO_TIMESTAMP = "2024-02-01T12:00:00Z"
URI = "at://did:plc:ana/app.bsky.feed.post/3k"
COMMIT = {"operation": "create", "collection": "app.bsky.feed.post", "rkey": "3k"}
POST_COMMIT = COMMIT | {"record": {"text": "it shakes", "createdAt": "2099-01-01T00:00:00Z"}}
STATUS = {
    "id": "7",
    "created_at": ISO_TIMESTAMP,
    "content": "<p>Water &amp; mud<br />at the <a href='x'>#<span>door</span></a></p><p>&lt;3</p>",
    "account": {"acct": "ana", "url": "https://example.org/@ana"},
}


def parse_records(*records):
    return parse_json_lines([json.dumps(record).encode() for record in records], "test")


def get_only_row(table):
    (row,) = table.to_pylist()
    return row


def make_v1_event(**fields):
    return {"did": "did:plc:ana", "time_us": int(NOON.timestamp() * 1e6), **fields}


def make_v2_event(**fields):
    return {"$type": "message", "payload": {"did": "did:plc:ana", "time": ISO_TIMESTAMP, **fields}}


def make_envelope(received_at=ISO_TIMESTAMP, **fields):
    return {"tocsin": 1, "source": "bluesky", "received_at": received_at, **fields}


def test_real_exports_match_the_manifest(data):
    with (data / "formats/expected.tsv").open(encoding="utf-8") as manifest:
        exports = list(csv.DictReader(manifest, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(exports) >= 18
    for export in exports:
        posts, rejects, signals = read_posts(data / "formats" / export["file"])
        notes = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", export["notes"])}
        assert len(posts) == int(export["posts"]), export
        assert len(rejects) == notes.get("broken_lines", 0), export
        assert sum(posts["is_repost"].to_pylist()) == notes.get("retweets", 0), export
        for first in posts[:1].to_pylist():
            time = f"{first['created_at']:%FT%TZ}"
            if first["platform"] == "bluesky":  # The manifest has the client's time.
                assert time == "2026-07-04T14:38:08Z"
            else:
                assert time == export["first_time_utc"], export
                assert len(signals) == notes.get("delete_notices", 0), export
            assert first["id"] == export["first_id"], export
            assert " ".join(first["text"].split())[:40] == export["first_text_40"], export


def test_gnip_and_powertrack_yield_the_same_posts(data):
    gnip = read_posts(data / "formats/gnip").posts.sort_by("id")
    original = read_posts(data / "formats/twitter-v1/powertrack*").posts.sort_by("id")
    assert gnip.to_pylist() == original.to_pylist()


@pytest.mark.parametrize(
    "file", ["twitter-v1/sample_stream_2019.jsonl", "twitter-v2/twarc2_flattened.jsonl"]
)
def test_real_retweets_are_not_truncated(data, file):
    texts = read_posts(data / "formats" / file).posts["text"].to_pylist()
    assert any(text.startswith("RT @") and len(text) > 200 for text in texts)
    assert not any(text.startswith("RT @") and text.endswith("…") for text in texts)


def test_retweet_uses_the_extended_text():
    original = {"text": "Mud…", "extended_tweet": {"full_text": "Mud &amp; rocks"}}
    user = {"id_str": "9", "screen_name": "bo"}
    tweet = {"id_str": "1", "created_at": "Thu Feb 01 12:00:00 +0000 2024", "user": user}
    post = get_only_row(
        parse_records(tweet | {"text": "RT @ana: M…", "retweeted_status": original}).posts
    )
    assert post["text"] == "RT @ana: Mud & rocks"
    assert (post["author"], post["handle"], post["reposted_author"]) == ("9", "bo", "ana")
    assert (post["created_at"], post["is_repost"]) == (NOON, True)


@pytest.mark.parametrize("noun", ["tweet", "post"])
def test_x_api_accepts_tweet_and_post_keys(noun):
    data = {"id": "2", "text": "RT @ana: M…", "created_at": ISO_TIMESTAMP, "author_id": "9"}
    data[f"referenced_{noun}s"] = [{"type": "retweeted", "id": "1"}]
    includes = {f"{noun}s": [{"id": "1", "text": "M…", f"note_{noun}": {"text": "Mud"}}]}
    post = get_only_row(parse_records({"data": data, "includes": includes}).posts)
    assert (post["platform"], post["text"]) == ("twitter", "RT @ana: Mud")


def test_x_post_without_created_at_uses_its_snowflake_id():
    post = get_only_row(parse_records({"data": {"id": "1212092628029698048", "text": "a"}}).posts)
    assert f"{post['created_at']:%FT%T}" == "2019-12-31T19:26:16"


def test_generic_data_wrapper_is_not_detected_as_x():
    pages = [{"data": [{"id": "1", "text": text, "created_at": ISO_TIMESTAMP}]} for text in "ab"]
    posts = parse_records(*pages).posts
    assert posts["platform"].null_count == len(posts["post_key"].unique()) == 2


def test_both_jetstream_versions_use_the_server_timestamp():
    first, second = parse_records(
        make_v1_event(commit=POST_COMMIT), make_v2_event(**POST_COMMIT)
    ).posts.to_pylist()
    assert first == second
    assert (first["id"], first["created_at"], first["author"]) == (URI, NOON, "did:plc:ana")


def test_mastodon_status_and_frame_yield_plain_text():
    first, second = parse_records(
        STATUS, {"event": "update", "payload": json.dumps(STATUS)}
    ).posts.to_pylist()
    assert first == second
    assert first["text"] == "Water & mud\nat the #door\n<3"


def test_a_boost_is_a_repost():
    boost = STATUS | {"id": "8", "content": "", "account": {"acct": "bo"}, "reblog": STATUS}
    post = get_only_row(parse_records(boost).posts)
    assert (post["is_repost"], post["reposted_author"], post["text"][:5]) == (True, "ana", "Water")


@pytest.mark.parametrize(
    ("notice", "signal"),
    [
        (make_v1_event(commit=COMMIT | {"operation": "delete"}), ("delete_post", "bluesky", URI)),
        (make_v2_event(**COMMIT | {"operation": "delete"}), ("delete_post", "bluesky", URI)),
        (make_v2_event(account={"status": "deleted"}), ("delete_author", "bluesky", "did:plc:ana")),
        ({"delete": {"status": {"id_str": "5"}}}, ("delete_post", "twitter", "5")),
        ({"verb": "delete", "actor": {}, "object": {"id": "a:5"}}, ("delete_post", "twitter", "5")),
        ({"event": "delete", "payload": "7"}, ("delete_post", "mastodon", "7")),
    ],
)
def test_deletion_is_a_signal_with_or_without_an_envelope(notice, signal):
    for record in (notice, make_envelope(record=notice)):
        row = get_only_row(parse_records(record).signals)
        assert (row["kind"], row["platform"], row["target"]) == signal


@pytest.mark.parametrize(
    "notice",
    [
        make_v1_event(account={"active": False, "status": "deactivated"}),
        make_v1_event(commit=COMMIT | {"collection": "app.bsky.feed.like", "record": {"text": 3}}),
        make_v2_event(name="OutdatedCursor"),
        {"limit": {"track": 3}},
        {"meta": {"result_count": 0}},
    ],
)
def test_stream_notice_is_ignored(notice):
    assert not any(map(len, parse_records(notice, make_envelope(record=notice))))


def test_an_empty_envelope_is_a_heartbeat():
    heartbeat = get_only_row(parse_records(make_envelope()).signals)
    assert (heartbeat["kind"], heartbeat["at"], heartbeat["source"]) == (
        "heartbeat",
        NOON,
        "bluesky",
    )


def test_created_at_is_capped_at_received_at_without_changing_the_key():
    post = {"id": "1", "text": "a", "created_at": "2099-01-01T00:00:00Z"}
    rows = parse_records(
        post, make_envelope(record=post), make_envelope(post=post)
    ).posts.to_pylist()
    assert [row["created_at"].year for row in rows] == [2099, 2024, 2024]
    assert len({row["post_key"] for row in rows}) == 1


def test_envelope_allows_null_received_at():
    row = get_only_row(
        parse_records(
            make_envelope(received_at=None, post={"text": "a", "created_at": ISO_TIMESTAMP})
        ).posts
    )
    assert (row["created_at"], row["received_at"]) == (NOON, None)


def test_a_replayed_post_keeps_its_key():
    post = {
        "post_key": "ab" * 16,
        "id": "1",
        "text": "a",
        "created_at": ISO_TIMESTAMP,
        "lat": 1,
        "lon": 2.5,
    }
    row = get_only_row(parse_records(make_envelope(post=post)).posts)
    assert (row["post_key"], row["lat"], row["lon"], row["received_at"]) == (
        "ab" * 16,
        1,
        2.5,
        NOON,
    )


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (make_envelope(record="<html>"), "not a post"),
        (make_envelope(record=make_v2_event(**COMMIT, record={"text": 3})), "not a post"),
        (make_envelope(received_at="soon"), "a heartbeat without a time"),
        (make_envelope(signal={"kind": "delete_post"}), "a deletion without a target"),
        (make_envelope() | {"tocsin": 2}, "a newer tocsin"),
        ({"text": "a", "created_at": "01/02/2024 12:00"}, "ambiguous"),
    ],
)
def test_invalid_record_is_a_reject_and_does_not_affect_others(record, cause):
    posts, rejects, signals = parse_records(make_v2_event(**POST_COMMIT), record, STATUS)
    assert (len(posts), len(signals), get_only_row(rejects)["position"]) == (2, 0, "record 2")
    assert cause in get_only_row(rejects)["cause"]


def test_tags_csv_with_rounded_ids_uses_the_status_url(write_file):
    csv_text = "id_str,from_user,from_user_id_str,text,created_at,status_url,geo_coordinates\n"
    link = "http://twitter.com/ana/statuses/125195431277281280"
    csv_text += "".join(
        f'1.25E+18,ana,1.25E+18,a &amp; b,{ISO_TIMESTAMP},{link}{n},"loc: 1.5,-2"\n' for n in "12"
    )
    first, second = read_posts(write_file(csv_text)).posts.to_pylist()
    assert (first["id"], second["id"]) == ("1251954312772812801", "1251954312772812802")
    assert (first["author"], first["text"], first["lat"], first["lon"]) == ("ana", "a & b", 1.5, -2)
