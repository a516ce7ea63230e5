"""Input shapes for `scale.py`. Each writer writes `count` posts at `path` and returns the path."""

import gzip
import io
from datetime import datetime

import msgspec
import pyarrow as pa
from pyarrow import csv, json

from benchmarks.workload import START_SECONDS, PostGenerator
from tocsin.filtering.training.synthetic_corpus import generate_synthetic_posts
from tocsin.timestamps import SECONDS_PER_DAY

POSTS_PER_SECOND = 100
POSTS_PER_CHUNK = 20_000
POSTS_PER_SMALL_FILE = 100


def write_flat_posts(path, count):
    return _write_jsonl(path, _generate_chunks(PostGenerator(), count))


def write_long_posts(path, count):
    """Each post joins ten texts."""
    return _write_jsonl(path, _generate_chunks(PostGenerator(texts_per_post=10), count))


def write_japanese_posts(path, count):
    texts = generate_synthetic_posts(10, 0).query("lang == 'ja'")["text"].tolist()
    return _write_jsonl(path, _generate_chunks(PostGenerator(texts=texts), count))


def write_nested_tweets(path, count):
    """Each post is a Twitter v1.1 object, with a user and entities."""
    decoder, encoder = msgspec.json.Decoder(), msgspec.json.Encoder()
    chunks = _generate_chunks(PostGenerator(), count)
    tweets = (map(_post_to_tweet, decoder.decode_lines(chunk)) for chunk in chunks)
    return _write_jsonl(path, map(encoder.encode_lines, tweets))


def write_gzip(path, count):
    path = path.with_suffix(".jsonl.gz")
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.writelines(_generate_chunks(PostGenerator(), count))
    return path


def write_csv(path, count):
    schema = pa.schema(dict.fromkeys(["id", "created_at", "author", "lang", "text"], pa.string()))
    options = json.ParseOptions(explicit_schema=schema)
    path = path.with_suffix(".csv")
    with csv.CSVWriter(path, schema) as file:
        for chunk in _generate_chunks(PostGenerator(), count):
            file.write(json.read_json(io.BytesIO(chunk), parse_options=options))
    return path


def write_small_files(path, count):
    path.mkdir()
    chunks = _generate_chunks(PostGenerator(), count, chunk_size=POSTS_PER_SMALL_FILE)
    for index, chunk in enumerate(chunks):
        (path / f"{index:07}.jsonl").write_bytes(chunk)
    return path


def write_sparse_year(path, count):
    posts_per_second = count / (365 * SECONDS_PER_DAY)
    return _write_jsonl(path, _generate_chunks(PostGenerator(), count, posts_per_second))


SHAPE_WRITERS = {
    "flat": write_flat_posts,
    "long": write_long_posts,
    "japanese": write_japanese_posts,
    "nested": write_nested_tweets,
    "gzip": write_gzip,
    "csv": write_csv,
    "files": write_small_files,
    "year": write_sparse_year,
}


def _generate_chunks(
    generator, count, posts_per_second=POSTS_PER_SECOND, chunk_size=POSTS_PER_CHUNK
):
    for offset in range(0, count, chunk_size):
        size = min(chunk_size, count - offset)
        start_seconds = START_SECONDS + offset / posts_per_second
        yield generator.generate_jsonl(size, start_seconds, size / posts_per_second)


def _write_jsonl(path, chunks):
    path = path.with_suffix(".jsonl")
    with path.open("wb") as file:
        file.writelines(chunks)
    return path


def _post_to_tweet(post):
    name = post["author"]
    user = {"id_str": name[4:], "screen_name": name, "name": name, "location": "", "lang": "en"}
    user |= {"description": post["text"], "followers_count": 120, "friends_count": 340}
    user |= {f"profile_{part}_color": "C0DEED" for part in ("link", "text", "sidebar", "border")}
    link = {
        "url": "https://t.example/a",
        "expanded_url": "https://example.org/a",
        "indices": [0, 9],
    }
    return {
        "created_at": f"{datetime.fromisoformat(post['created_at']):%a %b %d %T %z %Y}",
        "id": 10**18 + int(post["id"]),
        "id_str": str(10**18 + int(post["id"])),
        "text": post["text"],
        "source": '<a href="https://example.org" rel="nofollow">A phone</a>',
        "truncated": False,
        "user": user,
        "coordinates": None,
        "place": None,
        "entities": {"hashtags": [], "urls": [link], "user_mentions": [], "symbols": []},
        "lang": "en",
    }
