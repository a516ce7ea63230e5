import os
import subprocess
import sys

import pyarrow as pa
import pytest

from tocsin.detection.sequential_detector import _MIN_OBSERVATION_WEIGHT
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import load_model


def score_text(text):
    return load_classifier(load_model()).score_texts(pa.array([text])).to_pylist()[0]


@pytest.mark.parametrize(
    ("topic", "text"),
    [
        ("earthquake", "it's shaking!!"),
        ("earthquake", "uy está temblando bien fuerte aquí"),
        ("earthquake", "gente, acabei de sentir um tremor de terra aqui"),
        ("earthquake", "je viens de sentir un séisme, tout a bougé"),
        ("earthquake", "oddio che scossa di terremoto adesso"),
        ("earthquake", "hier hat gerade alles gewackelt, Erdbeben!"),
        ("earthquake", "deprem oluyor çok kötü sallandık"),
        ("earthquake", "gempa woy kerasa banget di sini"),
        ("earthquake", "hala lumilindol dito ang lakas"),
        ("earthquake", "うわ地震だめっちゃ揺れてる"),
        ("earthquake", "अभी भूकंप आया, पूरा घर हिल गया"),
        ("earthquake", "زلزال الآن البيت بيتهز"),
        ("flood", "our whole street is flooded and the water keeps rising"),
        ("wildfire", "we can see the wildfire from our porch, leaving now"),
        ("storm", "tornado outside, we are in the basement"),
        ("landslide", "a landslide just came down in front of our car"),
        ("other", "huge explosion near my office just now"),
    ],
)
def test_eyewitness_post_is_firsthand_in_each_language_and_topic(topic, text):
    assert score_text(text)["topic"] == topic
    assert score_text(text)["firsthand"] > 0.5


@pytest.mark.parametrize(
    "text",
    [
        "",
        "that election result was a political earthquake",
        "girl you make my heart quake, la la la",
        "earthquake drill at school again today",
        "ten years ago today the earthquake changed our city",
        "Strong earthquake strikes off the coast, officials say http://t.co/a",
        "M 3.1 earthquake, 12 km NE of Ridgecrest, depth 8 km",
        "RT @someone: earthquake!!",
        "praying for everyone hit by the earthquake",
        "apparently there was an earthquake, I slept through it",
        "my inbox is flooded",
        "good morning everyone",
    ],
)
def test_non_eyewitness_post_scores_below_the_detector_threshold(text):
    assert score_text(text)["firsthand"] ** 2 < _MIN_OBSERVATION_WEIGHT


def test_repost_is_never_firsthand():
    posts = pa.table({"text": ["earthquake!!"] * 2, "is_repost": [False, True]})
    original, repost = load_classifier(load_model()).classify_posts(posts)["firsthand"].to_pylist()
    assert original > 0.5
    assert repost == 0


@pytest.mark.slow
def test_classify_and_detect_import_no_tensorflow_and_pass_bounds_checks(tmp_path):
    program = """
import random, sys, pyarrow, tocsin
random.seed(0)
fragments = ["http", "s:", *"@#&; 1é地😱", "aA", "\\U0010ffff", "\\0", "ﷺ"]
texts = ["".join(random.choices(fragments, k=random.randrange(12))) for _ in range(3000)]
assert all(len(tocsin.classify([text])) == 1 for text in texts)
all_chars = [chr(code_point) for code_point in (*range(0xD800), *range(0xE000, 0x30000))]
assert len(tocsin.classify(all_chars)) == len(all_chars)
tocsin.detect(pyarrow.table({"text": texts, "created_at": ["2024-05-01T10:00:01Z"] * 3000}))
assert not {"tensorflow", "keras", "pyspark"} & set(sys.modules)
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
