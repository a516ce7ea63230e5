import csv
import io
import json
import subprocess
import sys

import pytest

import tocsin
from tests.support.discovery_streams import BRIDGE_TERMS, PostStreamBuilder
from tocsin.cli.main import main
from tocsin.errors import UsageError
from tocsin.timestamps import SECONDS_PER_HOUR


def write_csv(builder, path):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, builder.rows[0])
        writer.writeheader()
        writer.writerows(builder.rows)
    return str(path)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    builder = PostStreamBuilder()
    texts = [f"\x1b[2J {text}" for text in builder.make_story_texts(BRIDGE_TERMS)]
    builder.add_posts(texts, 9 * SECONDS_PER_HOUR, SECONDS_PER_HOUR)
    return write_csv(builder, tmp_path_factory.mktemp("recording") / "posts.csv")


def test_story_is_listed_with_its_typical_posts(recording, capsys):
    assert main(["discover", recording]) == 0
    story = json.loads(capsys.readouterr().out)
    assert set(story["keywords"][:6]) == set(BRIDGE_TERMS)
    assert story["started_at"].startswith("2024-05-01T09:0")
    assert story["ended_at"].endswith("Z")
    assert story["posts"] == story["authors"] >= 55
    token_sets = [set(post["text"].split()) for post in story["typical_posts"]]
    assert [len(tokens & set(BRIDGE_TERMS)) for tokens in token_sets] == [3] * 3
    assert story["id"] == tocsin.discover(recording)[0].id


def test_story_is_one_row_in_table_and_csv_formats(recording, capsys):
    assert main(["discover", recording, "--format", "table"]) == 0
    header, line = capsys.readouterr().out.splitlines()
    assert header.split() == ["started_at", "ended_at", "posts", "authors", "keywords", "typical"]
    assert "\x1b" not in line
    assert main(["discover", recording, "--format", "csv"]) == 0
    [row] = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert json.loads(row["keywords"])[0] in BRIDGE_TERMS


def test_input_without_stories_logs_a_message(tmp_path, capsys, caplog):
    assert main(["discover", write_csv(PostStreamBuilder(), tmp_path / "posts.csv")]) == 0
    assert capsys.readouterr().out == ""
    assert "No stories" in caplog.text


def test_unknown_method_is_rejected(recording):
    with pytest.raises(UsageError, match="Use one of ice"):
        tocsin.discover(recording, "magic")


def test_default_method_needs_no_extra_and_no_spark(recording):
    blocked_modules = ["huggingface_hub", "safetensors", "sklearn", "keras", "pyspark"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({blocked_modules}));"
        f"from tocsin.cli.main import main; sys.exit(main(['discover', {recording!r}]))"
    )
    assert b"bridge" in subprocess.check_output([sys.executable, "-c", code])
