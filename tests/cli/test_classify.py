import json
import subprocess
import sys

from tocsin.cli.main import main

COMMAND = [sys.executable, "-m", "tocsin", "classify"]


def test_every_row_is_scored_in_input_order_or_rejected(tmp_path, capsys, caplog):
    posts, rejects = tmp_path / "posts.csv", tmp_path / "rejects.jsonl"
    rows = ["2,whoa earthquake right now", "1,nice soup", "3,too,many", "1,nice soup", "4,"]
    posts.write_text("\n".join(["No,Said", *rows]))
    argv = ["classify", str(posts), "--text-column", "said", "--id-column", "no"]
    assert main([*argv, "--rejects", str(rejects)]) == 0
    scored = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["id"] for row in scored] == ["2", "1", "1", "4"]
    assert [row["topic"] for row in scored[:2]] == ["earthquake", None]
    assert " ".join(scored[0]) == "id created_at text topic related informative firsthand"
    assert json.loads(rejects.read_text())["position"] == "row 4"
    assert "4 posts, 1 reject." in caplog.text
    assert main([*argv, "--rejects", str(posts)]) == 2
    assert posts.read_text().startswith("No,Said")


def test_usage_error_exits_with_2_and_invalid_file_with_1(tmp_path, capsys):
    (tmp_path / "posts.csv").write_text("a,b\n1,2\n")
    assert main(["classify", str(tmp_path / "absent.csv")]) == 2
    assert main(["classify", str(tmp_path / "posts.csv")]) == 1
    assert "--text-column" in capsys.readouterr().err


def test_piped_posts_are_scored_before_the_pipe_closes():
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "-"], stdin=pipe, stdout=pipe, text=True) as process:
        for text in ("first post", "second post"):
            print(text, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["text"] == text
    assert process.returncode == 0


def test_classify_does_not_import_pandas(tmp_path):
    (tmp_path / "a.csv").write_text("time,text,lat,lon\n13/02/2024 10:00,RT @a: b,1,2\nsoon,b,,\n")
    (tmp_path / "b.jsonl").write_text('{"time": 1706788800, "text": "a"}\n' * 3000)
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.count("\n") == 3001
    assert "pandas" not in result.stderr
