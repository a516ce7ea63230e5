"""Expands a topic's seed words with their nearest neighbors in the embedding (Attardi et al.)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tocsin.columnar.conversion import normalize_rows, to_string_array
from tocsin.errors import UsageError
from tocsin.filtering.cnn_weights import CnnWeights
from tocsin.filtering.post_classifier import PostClassifier
from tocsin.text.normalization import split_normalized_words

_ROUND_COUNT, _CANDIDATES_PER_WORD = 3, 10
_MIN_ON_TOPIC_WORDS = 10  # A topic trained on few distinct posts recognizes almost no single word.


class ScoredKeyword(NamedTuple):
    """A word, and its highest cosine similarity to a seed."""

    keyword: str
    similarity: float


def expand_seed_keywords(
    cnn: CnnWeights, classifier: PostClassifier, topic: str, seeds: Sequence[str], count: int
) -> list[ScoredKeyword]:
    """Return up to `count` words of `cnn`, nearest to `seeds` first, adding neighbors in rounds.

    If `classifier` recognizes words of `topic`, it must accept each one, which keeps "flood" from
    drifting to "river" and on to "boat". Raises UsageError if no seed is in the vocabulary.
    """
    vectors = normalize_rows(np.hstack(list(map(normalize_rows, cnn.embeddings.values()))))
    spellings = cnn.vocabulary.spellings
    ids = {word: token for token, word in enumerate(cnn.vocabulary.words)}
    phrases = split_normalized_words(to_string_array(seeds), cnn.vocabulary.char_table)
    seed_words = {word for phrase in phrases for word in phrase}
    selected = sorted(ids[word] for word in seed_words if word in ids and word.isalpha())
    if not selected:
        raise UsageError(f"the model knows none of {', '.join(seeds)}. Give others with --seeds.")
    similarity = (vectors @ vectors[selected].T).max(axis=1)
    words = to_string_array(spellings if topic in classifier.topics else [])
    topics = classifier.score_texts(words)["topic"].to_pylist()
    on_topic = {token for token, name in enumerate(topics) if name == topic}.difference(selected)
    for round_number in range(1, _ROUND_COUNT + 1):
        scores = similarity + vectors @ normalize_rows(vectors[selected].mean(axis=0))
        neighbors = np.argsort(-scores)[: count * _CANDIDATES_PER_WORD].tolist()
        if len(on_topic) >= _MIN_ON_TOPIC_WORDS:
            neighbors = [token for token in neighbors if token in on_topic]
        limit = max(len(selected), count * round_number // _ROUND_COUNT)
        selected = list(dict.fromkeys(selected + neighbors))[:limit]
    ranked = sorted(selected, key=lambda token: -similarity[token])[:count]
    return [ScoredKeyword(spellings[token], round(float(similarity[token]), 3)) for token in ranked]
