"""The base CNN's training examples: the labels of every dataset, mapped to the CNN's outputs.

An example has `text`, `topic`, `weight` and HEADS, each 0, 1, or null if its dataset lacks it.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from tocsin.filtering.cnn_weights import HEADS
from tocsin.filtering.training import public_datasets
from tocsin.filtering.training.synthetic_corpus import CORPUS_DIRECTORY, generate_synthetic_posts
from tocsin.text.near_duplicates import compute_held_out_mask

BASE_TOPICS = ("earthquake", "flood", "wildfire", "storm", "landslide", "other")
_HELD_OUT_SHARE, _VARIANTS_PER_TEMPLATE = 0.1, 6


def load_base_examples(data_directory: Path, seed: int, held_out: bool = False) -> pd.DataFrame:
    """Return the training or `held_out` examples, with their `origin` and, if synthetic, `kind`."""
    background = public_datasets.load_background_posts(data_directory, held_out).to_pandas()
    t26, t6 = load_t26_examples(data_directory), _load_t6_examples(data_directory)
    idrisi = public_datasets.load_idrisi(data_directory)
    idrisi = idrisi.assign(origin="idrisi", related=1, firsthand=0, weight=0.5)
    crises = _apply_firsthand_labels(pd.concat([t26, t6, idrisi], ignore_index=True))
    crises = crises.drop_duplicates("text").drop(columns="kind")
    variant_count = 1 if held_out else _VARIANTS_PER_TEMPLATE
    synthetic = generate_synthetic_posts(variant_count, seed, held_out, background["text"].tolist())
    crises = crises[compute_held_out_mask(crises["text"], _HELD_OUT_SHARE) == held_out]
    background = background.assign(origin="everyday", related=0, firsthand=0, weight=2)
    synthetic = synthetic.assign(origin="written", weight=1).astype(dict.fromkeys(HEADS, float))
    examples = pd.concat([crises, background, synthetic], ignore_index=True)
    return examples[["text", "lang", "origin", "kind", "topic", *HEADS, "weight"]]


def load_t26_examples(data_directory: Path) -> pd.DataFrame:
    """Return the labeled posts of CrisisLex T26 in `data_directory`, with their events."""
    posts = public_datasets.load_crisislex_t26(data_directory)
    posts = posts.query("informativeness != 'Not applicable'")
    informative = {"Related and informative": 1, "Related - but not informative": 0}
    return posts.assign(
        origin="t26",
        related=posts["informativeness"].isin(informative).astype(float),
        informative=posts["informativeness"].map(informative),
        firsthand=np.where(posts["source"].isin(["Eyewitness", "Not applicable"]), np.nan, 0),
        weight=1,
    )


def _load_t6_examples(data_directory: Path) -> pd.DataFrame:
    posts = public_datasets.load_crisislex_t6(data_directory)
    related = posts["label"] == "on-topic"
    firsthand = np.where(related, np.nan, 0)
    return posts.assign(origin="t6", related=related.astype(float), firsthand=firsthand, weight=0.5)


def _apply_firsthand_labels(posts: pd.DataFrame) -> pd.DataFrame:
    """Apply the model-labeled `firsthand` values. No public dataset has that label."""
    table = pd.read_csv(CORPUS_DIRECTORY / "crisislex_firsthand.tsv", sep="\t", dtype={"id": str})
    labels = posts["id"].map(table.groupby("id")["firsthand"].last())
    firsthand = labels.fillna(posts["firsthand"]).mask(posts["text"].str.contains(r"\bRT @"), 0)
    related = posts["related"].mask(firsthand == 1, 1)
    # Real firsthand posts are few, and the only counterweight to the synthetic ones.
    weight = posts["weight"].mask(labels.notna(), 1.5).mask(firsthand == 1, 4)
    return posts.assign(firsthand=firsthand, related=related, weight=weight)
