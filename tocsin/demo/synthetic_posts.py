"""A synthetic recording of two hours: background posts, two decoy bursts and an earthquake."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from pathlib import Path
from random import Random
from typing import NamedTuple

from tocsin.timestamps import SECONDS_PER_HOUR, SECONDS_PER_MINUTE

SAMPLE_START = datetime(2024, 3, 1, 12, tzinfo=UTC)
ONSET_SECONDS, _DURATION_SECONDS = 85 * SECONDS_PER_MINUTE, 2 * SECONDS_PER_HOUR
EARTHQUAKE_ONSET = SAMPLE_START + timedelta(seconds=ONSET_SECONDS)

_BACKGROUND = (
    "{finally|just|at last} {finished|started} {the report|my run|that book|the laundry}",
    "{coffee|tea|lunch|a nap} {first|now|soon}, everything else {later|tomorrow}",
    "the {bus|train|ferry} is {late|packed|on time} {again|today|for once}",
    "anyone know a good {dentist|bakery|bike shop|podcast}?",
    "{qué ganas de|hoy toca|mañana quiero} {dormir|cocinar|ir al cine|ver el partido}",
    "my {cat|dog|sister} {stole|ate|hid} my {sandwich|sock|charger}",
    "this {album|series|recipe} is {so good|overrated|growing on me}",
)
_COMMENTARY = (
    "earthquake drill at {school|work|the library} {tomorrow|next week|on Friday}",
    "{that result|this resignation|the merger} is a political earthquake",
    "reading about how {bridges|towers|old houses} are built to survive earthquakes",
    "{hoy|mañana} hay simulacro de sismo en {la oficina|la escuela}",
)
_DOUBTS = ("was that an earthquake or {a truck|my neighbour}?", "did the floor just shake?")
_HEADLINE = ("Ten years after the great earthquake, the city remembers https://news.example/{1|2}",)
_SPORTS = (
    "{I'm shaking|I am literally shaking|estoy temblando}, what a {goal|match|save}!!",
    "{that goal|this final} is an earthquake for the league",
)
_FIRSTHAND = (
    "{earthquake|EARTHQUAKE|temblor|sismo}{!|!!|!!!}",
    "{whoa|omg|wow}, {the whole house|my desk|the building} is shaking, earthquake!",
    "did {anyone else|you all} {just feel|feel} that earthquake?",
    "{está temblando|sigue temblando} {fuerte|muy fuerte|aquí}",
    "just felt {a big|a strong|an} earthquake {here|at work|downtown}",
)
_AFTERMATH = (
    "Magnitude {5.8|5.9} earthquake strikes off the coast, officials say https://news.example/3",
    "{hope everyone is safe|thinking of everyone} after the earthquake",
    "Trains {halted|delayed} while tracks are inspected after the earthquake",
)


class PostGroup(NamedTuple):
    """Posts from `templates`: uniform in time, or with `decay_seconds` a burst."""

    templates: Sequence[str]
    post_count: int
    start_seconds: float = 0  # After SAMPLE_START.
    decay_seconds: float = 0

    def generate_posts(self, random: Random) -> Iterator[tuple[str, str]]:
        """Yield the timestamp and text of each post, drawn with `random`."""
        for _ in range(self.post_count):
            if self.decay_seconds:
                seconds = self.start_seconds + random.gammavariate(1.6, self.decay_seconds)
            else:
                seconds = self.start_seconds + random.uniform(0, _DURATION_SECONDS)
            template = random.choice(self.templates)
            text = re.sub(r"\{(.*?)\}", lambda match: random.choice(match[1].split("|")), template)
            if seconds < _DURATION_SECONDS:
                yield f"{SAMPLE_START + timedelta(seconds=int(seconds)):%Y-%m-%dT%H:%M:%SZ}", text


_GROUPS = (
    PostGroup(_BACKGROUND, 3000),
    PostGroup(_COMMENTARY, 90),
    PostGroup(_DOUBTS, 3),
    PostGroup(_HEADLINE, 120, 25 * SECONDS_PER_MINUTE, 90),
    PostGroup(_SPORTS, 150, 55 * SECONDS_PER_MINUTE, 60),
    PostGroup(_FIRSTHAND, 220, ONSET_SECONDS, 75),
    PostGroup(_AFTERMATH, 200, ONSET_SECONDS + 240, 400),
)


def write_sample_posts(path: Path, seed: int = 0, extras: Iterable[dict[str, str]] = ()) -> None:
    """Write the recording for `seed` and `extras` to `path`, as JSON lines in time order."""
    random = Random(seed)
    records = []
    for created_at, text in sorted(p for group in _GROUPS for p in group.generate_posts(random)):
        author = f"synthetic-author-{random.randrange(20_000)}"
        records.append({"created_at": created_at, "author": author, "text": text})
    records = sorted([*records, *extras], key=itemgetter("created_at"))
    with path.open("w", encoding="utf-8") as file:
        for index, record in enumerate(records):
            line = json.dumps({"id": f"synthetic-{index:04}", **record}, ensure_ascii=False)
            print(line, file=file)
