import json
import subprocess
import sys
from html.parser import HTMLParser
from itertools import combinations
from unittest.mock import Mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from tests.support.event_posts import (
    NAPA,
    NAPA_EVENT,
    UNPLACED_EVENT,
    create_warehouse,
    make_place_fields,
    make_post,
)
from tests.support.scored_posts import offset_to_datetime
from tocsin import briefing
from tocsin.briefing import lda_themes
from tocsin.briefing.document_renderer import (
    HeadingBlock,
    Hyperlink,
    IdentifierText,
    ListBlock,
    ParagraphBlock,
    UntrustedText,
    render_html,
    render_markdown,
)
from tocsin.briefing.result_types import RegionThemes
from tocsin.cli.main import main
from tocsin.corroboration import report_table
from tocsin.corroboration.official_report import OfficialReport
from tocsin.corroboration.report_matching import ReportMatcher
from tocsin.detection.event_detector import detect_events
from tocsin.errors import TocsinError
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import load_model
from tocsin.places.post_geocoder import geocode_posts
from tocsin.posts import read_posts
from tocsin.warehouse import Warehouse
from tocsin.warehouse.table_definitions import POSTS

MARKUP = [
    *["<b>", "<script>", "&lt;", "[a](http://b.example)", "![a](b)", "**", "`", "_", "\\", "~~"],
    *[
        "\n\n# ",
        "\n---\n",
        "1. ",
        "- ",
        "+ ",
        "===",
        "|",
        "@here",
        "www.example.org",
        "\u202e",
        "a",
    ],
]
UNTRUSTED_TEXTS = st.lists(st.sampled_from(MARKUP) | st.text(max_size=3), max_size=8).map("".join)


def parse_tags(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, attributes))
    parser.feed(page)
    return tags


def render_brief(warehouse, event=NAPA_EVENT):
    return briefing.brief_to_markdown(briefing.brief(warehouse, event))


@given(UNTRUSTED_TEXTS)
@example("")
@example("1. a")
def test_untrusted_text_adds_no_element_to_either_format(text):
    def build_blocks(content):
        line = [UntrustedText(content), ": ", IdentifierText(f"{content} é"), "."]
        return [HeadingBlock(line), ParagraphBlock(line), ListBlock([[line, line]])]

    render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
    assert parse_tags(render(render_markdown(build_blocks(text)))) == parse_tags(
        render(render_markdown(build_blocks("a")))
    )
    assert parse_tags(render_html(build_blocks(text), text)) == parse_tags(
        render_html(build_blocks("a"), "a")
    )
    assert not any(
        fragment in render_markdown(build_blocks(text))
        for fragment in ("@", "www.", "http://", "\u202e")
    )


def test_right_to_left_text_is_isolated_and_cannot_end_its_isolation():
    blocks = [ParagraphBlock([UntrustedText("زلزال\u2069 قوي"), " (5)"])]
    assert render_markdown(blocks) == "\u2068زلزال قوي\u2069 (5)\n"
    assert "<p><bdi>زلزال قوي</bdi> (5)</p>" in render_html(blocks, "")


def test_ampersand_entity_is_unescaped():
    assert render_markdown([ParagraphBlock([UntrustedText("2nd &amp; Brown")])]) == "2nd ＆ Brown\n"


def test_links_are_http_only_and_percent_encoded():
    blocks = [
        ParagraphBlock([Hyperlink("a", "javascript:b"), Hyperlink("c", 'https://d.example/) "<e>')])
    ]
    assert render_markdown(blocks) == "a[c](https://d.example/%29%20%22%3Ce%3E)\n"
    links = [
        dict(attributes)["href"]
        for tag, attributes in parse_tags(render_html(blocks, ""))
        if tag == "a"
    ]
    assert links == ["https://d.example/%29%20%22%3Ce%3E"]


def test_only_estimated_locations_are_marked_as_guesses(tmp_path):
    assert "1 may be from inside. That is a guess" in render_brief(
        create_warehouse(tmp_path / "a", [make_post()])
    )
    located = render_brief(create_warehouse(tmp_path / "b", [make_post(**make_place_fields(NAPA))]))
    assert "1 came from inside the region" in located
    assert "guess" not in located


@pytest.mark.parametrize(
    "posts", [[], [make_post("")], [make_post("!", author=None, informative=0)] * 40]
)
@pytest.mark.parametrize("event", [NAPA_EVENT, UNPLACED_EVENT])
def test_event_with_few_or_no_posts_has_a_brief(tmp_path, posts, event):
    brief = briefing.brief(create_warehouse(tmp_path, posts), event)
    expected = f"{len(posts)} post" if posts else "None of its posts is stored"
    assert expected in briefing.brief_to_markdown(brief)
    assert expected in briefing.brief_to_html(brief)


def test_missing_gensim_omits_only_the_themes_and_logs_the_cause(tmp_path, monkeypatch, caplog):
    subjects = ["brick roof wall plaster tile beam porch", "gas leak smell pipe valve meter crew"]
    texts = [
        " and ".join(terms) for subject in subjects for terms in combinations(subject.split(), 3)
    ]
    warehouse = create_warehouse(
        tmp_path, [make_post(text, **make_place_fields(NAPA)) for text in texts]
    )
    complete_brief = briefing.brief(warehouse, NAPA_EVENT)
    monkeypatch.setattr(
        lda_themes, "ensure_gensim_installed", Mock(side_effect=TocsinError("no compiler"))
    )
    assert complete_brief.themes.inside
    assert briefing.brief(warehouse, NAPA_EVENT) == replace(
        complete_brief, themes=RegionThemes(inside=[], outside=[])
    )
    assert "no themes: no compiler" in caplog.text


def test_brief_has_the_matching_reports_and_the_event_status(tmp_path):
    location = {"topic": "earthquake", "lat": NAPA[0], "lon": NAPA[1], "magnitude": 6.0}
    times = {
        "started_at": offset_to_datetime(-5),
        "ended_at": offset_to_datetime(-5),
        "issued_at": offset_to_datetime(190),
    }
    quake = OfficialReport(
        id="usgs:1", title="<M 6>", url="https://usgs.example/1", **location, **times
    )
    later = replace(
        NAPA_EVENT,
        id="earthquake-2",
        started_at=offset_to_datetime(90_000),
        alerted_at=offset_to_datetime(90_010),
    )
    warehouse = create_warehouse(tmp_path, [make_post()], [NAPA_EVENT, later])
    report_table.upsert_reports(warehouse.store, [quake, replace(quake, id="usgs:2", lat=0.0)])
    confirmed = render_brief(warehouse, ReportMatcher([quake]).corroborate_event(NAPA_EVENT))
    assert confirmed.startswith("# Confirmed earthquake, reported around Napa, US\n")
    assert "＜M 6＞: magnitude 6.0, at 23:59:55 on 3 May (`usgs:1`, [report](https" in confirmed
    assert "3 minutes before the first report" in confirmed
    assert "The next event here began at 01:00 on 5 May." in confirmed
    assert "usgs:2" not in confirmed
    assert render_brief(warehouse, replace(NAPA_EVENT, review="dismissed")).startswith(
        "# Retracted"
    )


def test_command_accepts_format_timezone_and_until(tmp_path, capsys):
    create_warehouse(tmp_path, [make_post(), make_post(created_at=offset_to_datetime(9000))])
    arguments = ["brief", "latest", "--home", str(tmp_path)]
    assert main([*arguments, "--timezone", "Asia/Tokyo"]) == 0
    assert "up to 09:00. Times are JST." in capsys.readouterr().out
    assert (
        main([*arguments, "--format", "json", "--until", offset_to_datetime(9000).isoformat()]) == 0
    )
    assert json.loads(capsys.readouterr().out)["overview"]["posts"] == 2
    assert main([*arguments, "--output", str(tmp_path / "brief.HTML")]) == 0
    assert (tmp_path / "brief.HTML").read_text("utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["flood"], 'no event "flood"'),
        (["earthquake"], '2 events start with "earthquake"'),
        (["earthquake-1", "--timezone", "Mars"], "unknown time zone"),
        (["earthquake-1", "--until", "2001-01-01"], "before the event began"),
    ],
)
def test_invalid_arguments_are_reported(tmp_path, capsys, arguments, message):
    later = replace(
        NAPA_EVENT,
        id="earthquake-12",
        started_at=offset_to_datetime(9000),
        alerted_at=offset_to_datetime(9010),
    )
    create_warehouse(tmp_path, [], [NAPA_EVENT, later])
    assert main(["brief", *arguments, "--home", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_napa_brief_reports_damage_and_is_identical_in_another_process(tmp_path, data):
    scored = load_classifier(load_model()).classify_posts(
        read_posts(data / "streams/napa-2014.jsonl.gz").posts
    )
    warehouse = Warehouse.open(tmp_path, create=True)
    warehouse.store.append_rows(POSTS, geocode_posts(scored))
    event = warehouse.journal.record_announced_events(detect_events(scored).events)[0]
    brief = briefing.brief(warehouse, event)
    assert sum("damage" in quote.text.lower() for quote in brief.useful) >= 2
    assert "American Canyon, US" in [place.name for place in brief.named[:3]]
    assert len(brief.useful) == len(brief.follow) == 5
    assert brief.themes.inside
    assert brief.themes.outside

    command = [sys.executable, "-X", "importtime", "-m", "tocsin", "brief", event.id]
    process = subprocess.run([*command, "--home", tmp_path], capture_output=True, check=True)
    assert process.stdout.decode() == briefing.brief_to_markdown(brief)
    imported = {line.split("|")[-1].strip() for line in process.stderr.decode().splitlines()}
    assert imported.isdisjoint({"pandas", "pyspark", "tensorflow"})
