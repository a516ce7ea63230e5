from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.event_posts import (
    FRESNO,
    NAPA,
    NAPA_EVENT,
    VALLEJO,
    get_quote_texts,
    make_event_posts,
    make_place_fields,
    make_post,
)
from tests.support.scored_posts import offset_to_datetime
from tocsin import briefing
from tocsin.briefing.result_types import RepostEdge
from tocsin.detection.event import FirstPost

IN_REGION = make_place_fields(NAPA)
BRIDGE = "The Third Street bridge is cracked and closed to traffic, police are turning cars back"
POWER = "Whole of downtown has a power outage, and it smells of a gas leak behind the old library"
NEWS = "A magnitude six earthquake was measured this morning at a depth of eleven kilometres"
OUTSIDE_SUBJECTS = [
    "pray donate charity love hugs vigil candle bless",
    "news anchor camera studio channel footage headline radio",
]


def make_repost(author, source, **fields):
    return make_post(
        f"RT @{source}: hi", author=author, is_repost=True, reposted_author=source, **fields
    )


def test_useful_posts_prefer_impacts_and_have_distinct_texts_and_authors():
    posts = [
        make_post(NEWS, informative=1, **IN_REGION),
        make_post(BRIDGE, author="reporter", **IN_REGION),
        make_post(
            f"Wow. {BRIDGE.replace('police', 'cops')} https://t.co/x", informative=0.8, **IN_REGION
        ),
        make_post(
            "Roof collapsed at the winery on Main, two injured", author="reporter", **IN_REGION
        ),
        make_post(POWER, informative=0.8, **IN_REGION),
        make_post(
            "RT @b: hospital evacuated, many injured, ceilings collapsed",
            is_repost=True,
            **IN_REGION,
        ),
    ]
    assert get_quote_texts(briefing.useful_posts(make_event_posts(posts))) == [BRIDGE, POWER, NEWS]


def test_duplicates_of_one_headline_do_not_displace_other_posts():
    duplicates = [
        make_post(f"{BRIDGE} https://t.co/{n}", created_at=offset_to_datetime(0), **IN_REGION)
        for n in range(12_000)
    ]
    other = make_post(POWER, informative=0.5, created_at=offset_to_datetime(1), **IN_REGION)
    assert get_quote_texts(briefing.useful_posts(make_event_posts([*duplicates, other]))) == [
        duplicates[0]["text"],
        POWER,
    ]


@pytest.mark.parametrize(
    "weaker_post",
    [
        make_post(POWER, firsthand=0),
        make_post(f"{POWER}, as in 1989", **IN_REGION),
        make_post(f"{POWER}?", **IN_REGION),
        make_post(f"Oh no RT @news: {POWER}", **IN_REGION),
    ],
    ids=["unlocated", "past year", "question", "secondhand"],
)
def test_firsthand_report_from_the_region_outranks_a_weaker_post(weaker_post):
    posts = make_event_posts(
        [weaker_post | {"informative": 1}, make_post(BRIDGE, informative=0.8, **IN_REGION)]
    )
    assert get_quote_texts(briefing.useful_posts(posts, 1)) == [BRIDGE]


def test_harms_are_multilingual_and_ignore_a_ubiquitous_hazard():
    texts = [
        "Hay HERIDOS",
        "Des dégâts",
        "停電しています",
        "سقوط ضحايا",
        "@damage deadline firefly",
    ]
    fires = [make_post("the fire is near", **IN_REGION)] * 60
    posts = make_event_posts(
        [
            *fires,
            *(make_post(text, **IN_REGION) for text in texts),
            make_post(POWER, **make_place_fields(FRESNO)),
        ]
    )
    assert briefing.harms(posts) == {"casualties": 2, "damage": 1, "utilities": 1}


def test_quote_has_a_url_only_for_a_well_formed_id():
    ids = [
        ("twitter", "12"),
        ("bluesky", "at://did:plc:abc/app.bsky.feed.post/3k"),
        ("twitter", "12) [x](y"),
        (None, "12"),
    ]
    posts = [make_post(platform=platform, id=name, **IN_REGION) for platform, name in ids]
    event = replace(
        NAPA_EVENT,
        first_posts=tuple(FirstPost(f"k{n}", "", offset_to_datetime(n)) for n in range(5)),
    )
    first = briefing.first_posts(event, make_event_posts(posts, event))
    links = ["https://x.com/i/status/12", "https://bsky.app/profile/did:plc:abc/post/3k"]
    assert [quote.url for quote in first] == [*links, None, None]
    assert {quote.place for quote in first} == {"Napa, US"}


def test_towns_are_ranked_by_authors_and_a_named_town_is_not_an_origin():
    posts = [make_post("Felt in Richmond", author="a", **IN_REGION)] * 3 + [
        make_post(**make_place_fields(VALLEJO))
    ] * 2
    posts = make_event_posts(
        [*posts, make_post("Shaking in Sonoma and Paris", **make_place_fields(NAPA, "text", 10))]
    )
    origins = [
        (place.name, place.posts, place.authors) for place in briefing.origins(posts, NAPA_EVENT)
    ]
    assert origins == [("Vallejo, US", 2, 2), ("Napa, US", 3, 1)]
    named = briefing.named_places(posts, NAPA_EVENT)
    assert [place.name for place in named] == ["Richmond, US", "Sonoma, US"]
    assert named[0].km < 50


@pytest.mark.parametrize(
    ("template", "subjects"),
    [
        (
            "the {} and a {} of my {} in this quake",
            [
                "chimney bricks roof wall plaster tiles beam porch",
                "gas leak smell pipe valve meter boiler crew",
            ],
        ),
        (
            "la {} y el {} de los {} por el sismo",
            [
                "muro techo grieta ladrillo casa viga teja puerta",
                "playa ola puerto barco costa muelle arena marea",
            ],
        ),
        (
            "{}と{}が{}しています",
            ["停電 断水 電車 運休 道路 信号 病院 学校", "津波 避難 高台 海岸 警報 漁船 堤防 港湾"],
        ),
    ],
    ids=["English", "Spanish", "Japanese"],
)
def test_themes_separate_the_subjects_of_each_side_and_have_no_stop_words(template, subjects):
    subjects, outside = (
        [subject.split() for subject in side] for side in (subjects, OUTSIDE_SUBJECTS)
    )
    posts = [
        make_post(template.format(*words), **place)
        for place, side in [(IN_REGION, subjects), (make_place_fields(FRESNO), outside)]
        for subject in side
        for words in combinations(subject, 3)
    ]
    themes = briefing.themes(make_event_posts(posts))
    assert themes == briefing.themes(make_event_posts(posts))
    for side_themes, side in (themes.inside, subjects), (themes.outside, outside):
        word_sets = [set(" ".join(theme.words).split()) for theme in side_themes]
        assert all(any(words <= set(subject) for subject in side) for words in word_sets)
        assert all(any(words <= set(subject) for words in word_sets) for subject in side)
        assert {theme.example.inside for theme in side_themes} == {side is subjects}


def test_whom_to_follow_prefers_local_informative_original_authors():
    posts = [
        make_post(BRIDGE, author="did:1", handle="Local", **IN_REGION),
        make_post(POWER, author="did:1", handle="Local", **IN_REGION),
        make_post(f"{BRIDGE}!", author="copier", **IN_REGION),
        make_post(
            "Many injured and buildings collapsed, rescue under way", **make_place_fields(FRESNO)
        ),
        *(
            make_post(f"wow {'o' * n}", author="chatty", informative=0.05, **IN_REGION)
            for n in range(30)
        ),
        make_post(
            "Our chimney has collapsed onto the car and the street is full of debris", author="g"
        ),
        make_post(
            "Hospital damaged, patients evacuated into the car park", author=None, **IN_REGION
        ),
        make_repost("fan", "local", **IN_REGION),
    ]
    local, guessed = briefing.whom_to_follow(make_event_posts(posts))
    assert (local.author, local.posts, local.reposted, local.located) == ("Local", 2, 1, True)
    assert (guessed.author, guessed.located) == ("g", False)


def test_sources_are_ranked_by_distinct_reposters():
    posts = [make_repost("fan", "spam")] * 9 + [make_repost("a", "USGS"), make_repost("b", "usgs")]
    network = briefing.retweet_network(
        make_event_posts([*posts, make_repost(None, "USGS"), make_repost("me", "me")])
    )
    assert [(node.name, node.reposted) for node in network.sources] == [("USGS", 3), ("spam", 1)]
    assert (network.reposts, network.accounts) == (12, 5)
    assert RepostEdge(source="spam", target="fan", reposts=9) in network.edges


@given(st.lists(st.tuples(st.none() | st.sampled_from("abcdefgh"), st.sampled_from("abcdeXYZ"))))
def test_network_is_bounded_and_every_edge_is_a_repost_between_its_nodes(pairs):
    network = briefing.retweet_network(
        make_event_posts([make_repost(*pair) for pair in pairs]), most=8
    )
    names = [node.name for node in network.nodes]
    assert len(set(names)) == len(names) <= 8
    for edge in network.edges:
        assert {edge.source, edge.target} <= set(names)
        assert edge.reposts == pairs.count((edge.target, edge.source))
