"""Scores posts with a model's CNNs: the base one, then one for each custom topic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tocsin.columnar.conversion import from_numpy, to_numpy, to_string_array
from tocsin.columnar.thread_map import map_in_threads
from tocsin.filtering.cnn_inference import FoldedCnn
from tocsin.filtering.cnn_weights import HEADS, Floats, logits_to_probabilities

SCORES_SCHEMA = pa.schema([("topic", pa.string()), *((head, pa.float32()) for head in HEADS)])
FALLBACK_TOPIC = "other"
_BATCH_SIZE = 8192
_MAX_SINGLE_THREAD_POSTS = 65_536  # More than a batch of a Spark task, which has one core.
_CONFIDENT_FIRSTHAND = 0.9


@dataclass(frozen=True)
class PostClassifier:
    """Predicts each post's topic and the probabilities of HEADS with `cnns`."""

    cnns: Sequence[FoldedCnn]

    @property
    def topics(self) -> tuple[str, ...]:
        """The topics of all the CNNs."""
        return tuple(topic for cnn in self.cnns for topic in cnn.topics)

    def score_texts(self, texts: pa.Array | pa.ChunkedArray) -> pa.Table:
        """Return SCORES_SCHEMA for `texts`. The topic is null where `related` is under 0.5."""
        batches = (
            chunk.slice(start, _BATCH_SIZE)
            for chunk in (texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts])
            for start in range(0, len(chunk), _BATCH_SIZE)
        )
        thread_count = pa.cpu_count() if len(texts) > _MAX_SINGLE_THREAD_POSTS else 0
        scores = map_in_threads(self._score_batch, batches, thread_count)
        return pa.Table.from_batches(scores, SCORES_SCHEMA)

    def classify_posts(self, posts: pa.Table) -> pa.Table:
        """Append SCORES_SCHEMA to `posts`. The `firsthand` of a repost is 0."""
        scores = self.score_texts(posts["text"])
        if "is_repost" in posts.column_names:
            firsthand = from_numpy(to_numpy(scores["firsthand"]) * ~to_numpy(posts["is_repost"]))
            scores = scores.drop_columns("firsthand").append_column("firsthand", firsthand)
        for field, column in zip(scores.schema, scores.columns, strict=True):
            posts = posts.append_column(field, column)
        return posts

    def _score_batch(self, texts: pa.Array) -> pa.RecordBatch:
        base_cnn, *custom_cnns = self.cnns
        topic_ids, scores = _predict_topics(base_cnn, texts)
        is_specific = np.array([topic != FALLBACK_TOPIC for topic in base_cnn.topics])[topic_ids]
        # A custom topic overrides a confident firsthand post of a hazard only with a higher score.
        firsthand = is_specific * scores[HEADS.index("firsthand")]
        thresholds = np.where(firsthand >= _CONFIDENT_FIRSTHAND, firsthand, 0.5)
        for topic_id, cnn in enumerate(custom_cnns, len(base_cnn.topics)):
            _, custom_scores = _predict_topics(cnn, texts)
            mask = custom_scores[0] >= thresholds
            topic_ids[mask] = topic_id
            scores[:, mask], thresholds[mask] = custom_scores[:, mask], custom_scores[0, mask]
        topics = to_string_array(self.topics).take(from_numpy(topic_ids, scores[0] >= 0.5))
        return pa.RecordBatch.from_arrays([topics, *map(from_numpy, scores)], schema=SCORES_SCHEMA)


def _predict_topics(cnn: FoldedCnn, texts: pa.Array) -> tuple[NDArray[np.int64], Floats]:
    logits = cnn.compute_logits(cnn.vocabulary.tokenize(texts))
    return logits[:, len(HEADS) :].argmax(axis=1), logits_to_probabilities(logits)
