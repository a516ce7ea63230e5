"""Softens a training fold's labels with linear models that are fitted to that fold alone.

A CNN overfits the noise in crowd labels. Linear models do not, and they have features that it
lacks: character n-grams and the teacher's sentence embedding.
"""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression

from tocsin.filtering.cnn_weights import HEADS, Floats
from tocsin.filtering.training.teacher_encoder import TeacherEncoder
from tocsin.filtering.vocabulary import SPECIAL_TOKENS, TokenBatch, Vocabulary
from tocsin.text.patterns import LINK, MENTION

_SOFT_WEIGHT = 0.7
_MARKUP = re.compile(rf"{LINK}|(\bRT )?{MENTION}:?|#")


@dataclass(frozen=True)
class SoftLabeler:
    """Unsupervised features of the posts. A post's index is its row in each matrix."""

    ngram_counts: Sequence[sparse.csr_matrix]
    post_embeddings: Sequence[Floats]

    def soften_labels(self, posts: pd.DataFrame) -> pd.DataFrame:
        """Return `posts` with each label moved toward the linear models' probability."""
        tf_idf = [_compute_tf_idf(counts[posts.index]) for counts in self.ngram_counts]
        views = [(LogisticRegression(alpha=0.5, solver="newton-cg"), sparse.hstack(tf_idf, "csr"))]
        dense_model = LogisticRegression(alpha=20, max_iter=300)
        views += [(dense_model, vectors[posts.index]) for vectors in self.post_embeddings]
        for head in posts.columns.intersection(HEADS):
            is_known, labels = posts[head].notna().to_numpy(), posts[head].dropna()
            if labels.nunique() > 1:
                logits = [model.fit(x[is_known], labels).decision_function(x) for model, x in views]
                soft = pd.Series(expit(np.mean(logits, axis=0)), posts.index)
                mixed = _SOFT_WEIGHT * soft + (1 - _SOFT_WEIGHT) * posts[head].fillna(soft)
                posts = posts.assign(**{head: mixed})
        return posts


def build_soft_labeler(texts: list[str], vocabulary: Vocabulary, vectors: Floats) -> SoftLabeler:
    """Return a labeler over the n-grams, summed word `vectors` and embeddings of `texts`."""
    word_ngrams = CountVectorizer(ngram_range=(1, 2), min_df=2).fit_transform(texts)
    char_ngrams = CountVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2)
    vectors = np.hstack([vectors, np.eye(len(vectors), len(SPECIAL_TOKENS), dtype=np.float32)])
    plain_texts = [" ".join(_MARKUP.sub(" ", html.unescape(text)).split()) for text in texts]
    sentences = TeacherEncoder().embed_texts(plain_texts)
    sentences *= 4 / np.linalg.norm(sentences, axis=1, keepdims=True)  # about the norm of the sums
    sums = sum_token_embeddings(vocabulary.tokenize(pa.array(texts)), vectors)
    return SoftLabeler([word_ngrams, char_ngrams.fit_transform(texts)], [sums, sentences])


def sum_token_embeddings(tokens: TokenBatch, vectors: Floats) -> Floats:
    """Return the sum of the `vectors` of each post's `tokens`, over the root of their count."""
    lengths = np.diff(tokens.offsets)
    weights = np.repeat(lengths**-0.5, lengths).astype(np.float32)
    return np.asarray(sparse.csr_matrix((weights, *tokens), (len(lengths), len(vectors))) @ vectors)


def _compute_tf_idf(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts[:, counts.getnnz(axis=0) > 1])
