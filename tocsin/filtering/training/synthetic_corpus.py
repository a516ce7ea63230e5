"""Expands the model-written templates, which cover what public data lacks, into labeled posts.

A file holds one language, in sections: `[TOPIC firsthand]`, `[TOPIC report]`, `[TOPIC talk]`,
`[lookalike]` and `[everyday]`. A template may have alternatives, `{one|another}`, and the slots
`{place}`, `{n}`, `{mag}`, `{time}` and `{year}`. `[places]` and `[interjections]` are word lists.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import prod, sqrt
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pyarrow as pa

from tocsin.filtering.vocabulary import SPECIAL_TOKENS, Vocabulary
from tocsin.text.near_duplicates import compute_held_out_mask

CORPUS_DIRECTORY = Path(__file__).parents[1] / "corpus"

# The labels of HEADS. A firsthand exclamation is not informative and a description is: unlabeled.
_LABELS = {
    "firsthand": (1, None, 1),
    "report": (1, 1, 0),
    "talk": (1, 0, 0),
    "lookalike": (0, None, 0),
    "everyday": (0, None, 0),
}
_COLUMNS = ["text", "lang", "kind", "topic", "related", "informative", "firsthand"]
_SECTION_HEADER = re.compile(r"\[([a-z ]+)\]")
_HELD_OUT_SHARE = 0.1
# Never held out: a template this short is the hazard's name, and one this varied covers an idiom.
_KEYWORD_BYTES, _IDIOM_EXPANSIONS = 14, 48
_EMOJI = "😱😳😨😰😭😂🤣💀🙏😮😩😬👀🥲❤😅🙄😢😐🤯"
_ENDINGS = ("", "", "", "", "", "!", "!!!", ".", "...", " :(", " :O", " D:", " xd")

type _Sections = dict[str, list[str]]
_NOISE_TOKENS = (*"!?.😱", "жж", "@user", "http://t")
_CUE_RATIO = 2.5  # A cue word's frequency in its topic, relative to the rest of its language.
_NOISE_SHARE, _CUE_REPLACEMENT_SHARE = 0.1, 0.5


def generate_synthetic_posts(
    variant_count: int, seed: int, held_out: bool = False, background: Sequence[str] = ()
) -> pd.DataFrame:
    """Return about `variant_count` labeled posts for each training or `held_out` template.

    All kinds get the same noise, with fragments of the real `background` posts, so that the filter
    cannot predict the label from the writing style.
    """
    random = Random(seed)
    rows = []
    for path in sorted(CORPUS_DIRECTORY.glob("*.txt")):
        sections = _read_sections(path)
        for section, template in _iter_templates(sections, held_out):
            topic, _, kind = section.rpartition(" ")
            count = 1 if variant_count == 1 else round(variant_count * _compute_weight(template))
            for variant in range(count):
                text, labels = _expand_template(template, sections["places"], random), _LABELS[kind]
                if variant:
                    text = _add_noise(text, sections, background, random)
                if variant and random.random() < 0.05:
                    text, labels = f"RT @user: {text}", (*labels[:2], 0)
                rows.append((text, path.stem, kind, topic or None, *labels))
    return pd.DataFrame(rows, columns=_COLUMNS)


def sample_text_fragment(texts: Sequence[str], random: Random) -> str:
    """Return one to five consecutive words from one of `texts`, drawn with `random`."""
    words = random.choice(texts or [""]).split() or [""]
    start = random.randrange(len(words))
    return " ".join(words[start : start + random.randint(1, 5)])


def _read_sections(path: Path) -> _Sections:
    sections: _Sections = defaultdict(list)
    name = ""
    for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
        if header := _SECTION_HEADER.fullmatch(line):
            name = header[1]
        else:
            sections[name].append(line)
    return sections


def _iter_templates(sections: _Sections, held_out: bool) -> Iterator[tuple[str, str]]:
    for section, lines in sections.items():
        if section not in ("places", "interjections"):
            mask = compute_held_out_mask(lines, _HELD_OUT_SHARE)
            for template, is_sampled in zip(lines, mask, strict=True):
                size, expansions = _measure_template(template)
                is_essential = size <= _KEYWORD_BYTES or expansions >= _IDIOM_EXPANSIONS
                if (is_sampled and not is_essential) == held_out:
                    yield section, template


def _compute_weight(template: str) -> float:
    """Short templates are oversampled, since short posts are the most frequent and the earliest."""
    size, expansions = _measure_template(template)
    brevity = 4 if size <= _KEYWORD_BYTES else 2.5 if size <= 20 else 1.3 if size <= 40 else 0.8
    return min(sqrt(expansions), 10) * brevity


def _measure_template(template: str) -> tuple[int, int]:
    """Return the size in bytes of one expansion of `template`, and the number of expansions."""
    size = len(_expand_template(template, ["place"], Random(0)).encode())
    return size, prod(options.count("|") + 1 for options in template.split("}"))


def _sample_place_name(places: Sequence[str], random: Random) -> str:
    """Half of the names are spliced from two `places`, since most real names are unknown words."""
    place, other = random.choice(places), random.choice(places)
    if random.random() < 0.5:
        place = place[: len(place) // 2 + 1] + other[len(other) // 2 :]
    return f"#{place.replace(' ', '')}" if random.random() < 0.15 else place


def _expand_template(template: str, places: Sequence[str], random: Random) -> str:
    slots: dict[str, Callable[[], object]] = {
        "place": lambda: _sample_place_name(places, random),
        "n": lambda: int(10 ** random.uniform(0.3, 2.3)),
        "mag": lambda: f"{random.uniform(2, 8):.1f}",
        "time": lambda: f"{random.randrange(24)}:{random.randrange(60):02}",
        "year": lambda: random.randrange(1960, 2026),
    }
    text = re.sub(r"\{(place|n|mag|time|year)\}", lambda slot: str(slots[slot[1]]()), template)
    return re.sub(r"\{([^{}]*)\}", lambda options: random.choice(options[1].split("|")), text)


def _add_noise(text: str, sections: _Sections, background: Sequence[str], random: Random) -> str:
    def sample_section(name: str) -> str:
        return _expand_template(random.choice(sections[name]), sections["places"], random)

    affixes: list[tuple[float, float, Callable[[], str]]] = [
        (0.18, 0.14, lambda: sample_section("interjections")),
        (0.00, 0.20, lambda: "".join(random.choices(_EMOJI, k=random.randint(1, 3)))),
        (0.02, 0.10, lambda: _sample_place_name(sections["places"], random)),
        (0.03, 0.08, lambda: sample_section("everyday")),
        (0.04, 0.12, lambda: sample_text_fragment(background, random)),
        (0.04, 0.06, lambda: "@user"),
        (0.00, 0.05, lambda: "http://t.co/x"),
    ]
    if random.random() < 0.25:
        text = re.sub(r"[!.,¡¿。、！]+(\s|$)|^[¡¿]", " ", text)
    text += random.choice(_ENDINGS)
    for prefix_probability, suffix_probability, sample_affix in affixes:
        draw = random.random()
        if draw < prefix_probability:
            text = f"{sample_affix()} {text}"
        elif draw < prefix_probability + suffix_probability:
            text = f"{text} {sample_affix()}"
    return text


def generate_negative_examples(
    examples: pd.DataFrame, vocabulary: Vocabulary, seed: int
) -> pd.DataFrame:
    """Return unrelated examples, made from the texts of `examples` and words of `vocabulary`."""
    random = Random(seed)
    unrelated = examples.loc[examples["related"] == 0, "text"].tolist()
    words = vocabulary.spellings[len(SPECIAL_TOKENS) :]
    # Short negatives, so that brevity alone does not predict a related post.
    texts = [
        _sample_random_words(words, random) if i % 2 else sample_text_fragment(unrelated, random)
        for i in range(int(len(examples) * _NOISE_SHARE))
    ]
    for _, language_examples in examples[examples["origin"] == "written"].groupby("lang"):
        texts += _replace_cue_words(language_examples, vocabulary, seed)
    return pd.DataFrame({"text": texts, "related": 0, "firsthand": 0, "weight": 1})


def _sample_random_words(words: list[str], random: Random) -> str:
    length = int(random.expovariate(1 / 5))
    pools = (_NOISE_TOKENS if random.random() < 0.2 else words for _ in range(length))
    return " ".join(map(random.choice, pools))


def _replace_cue_words(examples: pd.DataFrame, vocabulary: Vocabulary, seed: int) -> list[str]:
    """Return firsthand `examples` with neutral words in place of those that predict their topic.

    The remainder, such as "right outside our door", must not score as firsthand by itself.
    """
    random = np.random.default_rng(seed)
    tokens = vocabulary.tokenize(pa.array(examples["text"]))
    topics = np.repeat(examples["topic"].fillna("").to_numpy(str), np.diff(tokens.offsets))
    ids, unrelated_ids = tokens.ids.copy(), tokens.ids[topics == ""]
    for topic in sorted(set(topics) - {""}):
        inside, outside = (
            np.bincount(part, minlength=len(vocabulary)) / len(part)
            for part in (tokens.ids[topics == topic], tokens.ids[topics != topic])
        )
        is_cue = (topics == topic) & (inside > _CUE_RATIO * outside)[tokens.ids]
        ids[is_cue] = random.choice(unrelated_ids[(inside <= outside)[unrelated_ids]], is_cue.sum())
    mask = (examples["firsthand"] == 1) & (random.random(len(examples)) < _CUE_REPLACEMENT_SHARE)
    rows = tokens._replace(ids=ids).split_by_post()
    return [
        " ".join(vocabulary.spellings[token] for token in rows[row] if token >= len(SPECIAL_TOKENS))
        for row in np.flatnonzero(mask)
    ]
