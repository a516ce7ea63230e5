import pandas as pd
import pyarrow as pa
import pytest

import tocsin
from tocsin.demo.synthetic_posts import write_sample_posts
from tocsin.errors import TocsinError

TEXTS = ["earthquake!!", None, "RT @a: earthquake!!", "lunch"]


def test_classify_scores_lists_dataframes_and_tables_identically():
    from_list = tocsin.classify(TEXTS)
    frame = tocsin.classify(pd.DataFrame({"Tweet": TEXTS, "n": range(4)}, index=[9, 9, 3, 1]))
    table = tocsin.classify(pa.table({"said": TEXTS}), text_column="said")
    assert from_list["topic"].to_pylist() == ["earthquake", None, "earthquake", None]
    assert frame["firsthand"].tolist() == table["firsthand"].to_pylist()
    assert frame["firsthand"].tolist() == from_list["firsthand"].to_pylist()
    assert (frame.index.tolist(), frame["n"].tolist()) == ([9, 9, 3, 1], [0, 1, 2, 3])


def test_classify_accepts_empty_input():
    assert len(tocsin.classify([])) == 0
    assert tocsin.classify(pd.DataFrame({"text": []})).empty


def test_missing_text_column_error_lists_the_columns():
    with pytest.raises(TocsinError, match='no text column among "said"'):
        tocsin.classify(pd.DataFrame({"said": ["quake"]}))


def test_detect_yields_the_same_events_for_files_and_tables(tmp_path):
    write_sample_posts(path := tmp_path / "sample.jsonl")
    posts, events = tocsin.read_posts(path), tocsin.detect(path)
    assert [event.topic for event in events] == ["earthquake"]
    assert tocsin.detect(posts) == events
    assert tocsin.detect(pd.concat([posts.to_pandas()] * 2, ignore_index=True)) == events


def test_detect_accepts_a_list_of_dicts():
    times = [f"2024-05-01T10:00:{second:02}Z" for second in range(20)]
    [event] = tocsin.detect(
        [{"text": "earthquake!!", "created_at": timestamp} for timestamp in times]
    )
    assert event.posts == 20


def test_dicts_with_nulls_match_their_dataframe():
    times = pd.date_range("2024-05-01 10:00", periods=20, freq="s")
    frame = pd.DataFrame({"text": "earthquake!!", "created_at": [*times, None], "lang": "en"})
    frame.loc[3, "lang"] = None
    [event] = tocsin.detect(frame.to_dict("records"))
    assert [event] == tocsin.detect(frame)


def test_locate_is_independent_of_the_batch_size(monkeypatch):
    texts = ["shaking in Napa, California", "felt it in Richmond", None, "#Vallejo too"] * 3
    unbatched = tocsin.locate(texts).to_pylist()
    monkeypatch.setattr("tocsin.api._LOCATE_BATCH_ROWS", 5)
    assert tocsin.locate(texts).to_pylist() == unbatched
    assert unbatched[0]["place_name"].startswith("Napa")
    assert len(tocsin.locate([])) == 0
