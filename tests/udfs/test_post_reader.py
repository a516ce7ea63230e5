import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from msgspec.json import encode

from tests.support.commands import make_flat_post
from tocsin.posts import POSTS_SCHEMA, parse_json_lines
from tocsin.udfs.post_reader import pack_record_batches, unpack_record_batches


@given(st.lists(st.integers(0, 6), min_size=1, max_size=5), st.integers(1, 9))
def test_unpacking_restores_every_column_for_any_batch_size(sizes, batch_row_count):
    batches = [
        parse_json_lines(
            [
                *(encode(make_flat_post(f"{index}-{n}", text=f"{index}-{n}")) for n in range(size)),
                b"{",
            ],
            "f",
        )
        for index, size in enumerate(sizes)
    ]
    rows = pa.Table.from_batches(
        [row for parsed in batches for row in pack_record_batches([("f", parsed)])]
    )

    parts = list(unpack_record_batches(rows.combine_chunks().to_batches(batch_row_count)))

    posts = [part.select(POSTS_SCHEMA.names) for part in parts if isinstance(part, pa.Table)]
    expected = [post for parsed in batches for post in parsed.posts.to_pylist()]
    assert [post for part in posts for post in part.to_pylist()] == expected
    assert sum(len(part.rejects) for part in parts if isinstance(part, tuple)) == len(sizes)


def test_padding_bounds_the_bytes_of_a_batch_of_long_posts():
    lines = [encode(make_flat_post(str(n), text="long " * 20_000)) for n in range(40)]
    batches = [("f", parse_json_lines(lines, "f"))] * 25
    rows = pa.Table.from_batches(pack_record_batches(batches))

    assert rows.nbytes > 95 << 20
    assert max(rows.slice(index, 16_384).nbytes for index in range(0, len(rows), 1000)) < 64 << 20
    parts = unpack_record_batches(rows.to_batches())
    assert sum(len(part) for part in parts if isinstance(part, pa.Table)) == 1000
