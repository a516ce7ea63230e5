"""Runs all Numba kernels on random posts with bounds checks. An error ends it with a traceback.

    python -m tests.support.kernel_fuzzer [ROUNDS [SEED]]

Most of its time is spent compiling, into a temporary cache.
"""

import json
import logging
import os
import sys
import tempfile
from random import Random

TEXT_FRAGMENTS = [
    *("http", "s://", *"@#&;_.' \n\0\u200d", "&amp;", "RT @a: ", "aA", "1", "é", "ﷺ", "\ufad7"),
    *("\U0010ffff", "😱", "地震", "東京", "ロンドン", "زلزال", "भूकंप"),
    *("in Paris", "U.S.", "#NapaQuake", "Hurricane Florence", "Orange County"),
    *("earthquake", "flood", "the", "fire downtown"),
]


def generate_text(random):
    parts = random.choices(TEXT_FRAGMENTS, k=random.choice([0, 1, 2, 5, 12]))
    parts += [chr(random.choice([random.randrange(0xD800), random.randrange(0xE000, 0x20000)]))]
    random.shuffle(parts)
    joined = random.choice(["", " "]).join(parts[random.randrange(2) :])
    return joined * (1000 if random.random() < 0.003 else 1)


def generate_records(random):
    """Yield 1 to 1500 posts over one second to several months, often with a burst."""
    post_count = random.choice([1, 2, 7, 60, 1500])
    duration_seconds = random.choice([1, 90, 7200, 3e5, 1e7])
    author_count = random.choice([1, 5, 10**6])
    story = f"{generate_text(random)[:200]} bridge collapse river"
    for index in range(post_count):
        in_burst = index > 0.8 * post_count and random.random() < 0.7
        text = f"{story} {generate_text(random)[:20]}" if in_burst else generate_text(random)
        offset_seconds = duration_seconds * (0.9 + index / 1e6 if in_burst else random.random())
        author = random.choice([None, *[str(random.randrange(author_count))] * 4])
        yield {"text": text, "created_at": 1_700_000_007 + int(offset_seconds), "author": author}


def main(round_count=100, seed=0):
    # Numba reads NUMBA_BOUNDSCHECK on import, so these imports come after it is set.
    import tocsin
    from tocsin.columnar.conversion import to_string_array
    from tocsin.discovery import compression_method, image_cooccurrence_method
    from tocsin.discovery.corpus import Corpus
    from tocsin.discovery.story import sort_posts
    from tocsin.discovery.term_extraction import tokenize_texts
    from tocsin.evaluation import lsh_story_baseline
    from tocsin.posts import parse_json_lines

    logging.disable()
    all_chars = list(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))
    for texts in (all_chars, [f"#a{char}{char}@{char}" for char in all_chars[:0x20000]]):
        tocsin.classify(texts)
        tocsin.locate(texts)
        tokenize_texts(to_string_array(texts))
    methods = image_cooccurrence_method.discover_stories, compression_method.discover_stories
    random = Random(seed)
    post_count = story_count = 0
    for _ in range(round_count):
        lines = [json.dumps(record).encode() for record in generate_records(random)]
        posts = sort_posts(parse_json_lines(lines, "fuzz").posts[random.randrange(2) :])
        tocsin.classify(posts)
        tocsin.locate(posts)
        for discover_stories in (*methods, lsh_story_baseline.discover_stories):
            story_count += len(discover_stories(Corpus.from_table(posts)))
        post_count += len(posts)
    print(f"Every character, and {post_count:,} posts with {story_count:,} stories: no fault.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": cache_directory}
        main(*map(int, sys.argv[1:]))
