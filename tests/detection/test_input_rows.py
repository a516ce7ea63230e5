from hypothesis import given
from hypothesis import strategies as st

from tests.support.scored_posts import make_firsthand_posts, make_input_rows, make_unrelated_posts
from tocsin.detection.input_rows import INPUT_SCHEMA, SAMPLE_WEIGHT
from tocsin.text.near_duplicates import hash_shingles


def count_topic_rows(posts, detector):
    return sum(topic is not None for topic in make_input_rows(posts, detector)["topic"].to_pylist())


def test_input_rows_contain_neither_text_nor_author():
    rows = make_input_rows(
        make_firsthand_posts([0], text="my secret street is shaking", author="a private name")
    )
    assert rows.schema == INPUT_SCHEMA
    assert "secret" not in repr(rows.to_pylist())
    assert "private" not in repr(rows.to_pylist())


def test_a_weighted_sample_represents_the_uncounted_posts():
    rows = make_input_rows(make_unrelated_posts(range(20_000)))
    assert len(rows) < 20_000 / SAMPLE_WEIGHT * 1.3
    assert 15_000 < sum(rows["weight"].to_pylist()) < 25_000


def test_each_detector_counts_its_own_kind_of_post():
    exclamation = make_firsthand_posts([0], informative=0.1)
    report = make_firsthand_posts([1], firsthand=0, text="Earthquake of 6.1 https://news.example")
    metaphor = make_firsthand_posts([2], topic=None, text="a political EARTHQUAKE")
    for detector, expected in ("sequential", [1, 0, 0]), ("paper", [0, 1, 0]), ("ted", [1, 0, 1]):
        assert [
            count_topic_rows(post, detector) for post in (exclamation, report, metaphor)
        ] == expected


def test_ted_drops_reposts_mentions_and_posts_without_its_keywords():
    texts = ["RT earthquake", "@friend earthquake", "it is shaking"]
    posts = [make_firsthand_posts([0], text=text)[0] for text in texts] + make_firsthand_posts(
        [0], is_repost=True
    )
    assert count_topic_rows(posts, "ted") == 0


def test_text_length_is_measured_in_letters_in_any_script():
    assert hash_shingles("Temblor!!") == hash_shingles("地震だ") == ([], False)
    assert not hash_shingles("did anyone else feel that earthquake")[1]
    [_], is_long = hash_shingles("気象庁は先ほど関東地方で強い揺れを観測したと発表しました")
    assert is_long


@given(st.text(max_size=200), st.from_regex(r"[a-z]{1,9}", fullmatch=True))
def test_shingles_ignore_mentions_and_a_link_marks_a_text_as_long(text, name):
    assert hash_shingles(f"@{name} {text}") == hash_shingles(text)
    linked, is_long = hash_shingles(f"https://{name} {text}")
    assert is_long
    assert linked == (hash_shingles(text)[0] or hash_shingles(f"https://other {text}")[0])
