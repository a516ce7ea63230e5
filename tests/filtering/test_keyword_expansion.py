import json

from tocsin.cli.main import main


def test_seed_keyword_expands_into_other_languages(capsys):
    assert main(["keywords", "earthquake"]) == 0
    keywords = [json.loads(line)["keyword"] for line in capsys.readouterr().out.splitlines()]
    assert keywords[0] == "earthquake"
    assert {"quake", "terremoto", "gempa"} <= set(keywords)
