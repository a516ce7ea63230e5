"""LDA topics of the posts from inside the affected region, and of those from outside.

As in Kumar's thesis, the post with the lowest perplexity under a topic is its example.
"""

import logging
import re
from functools import cache
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso
from numpy.typing import NDArray

from tocsin.briefing import array_selection as arrays
from tocsin.briefing.array_selection import IntArray, Mask, sample_evenly, take_texts
from tocsin.briefing.post_ranking import build_quotes, find_distinct_text_indices
from tocsin.briefing.region_classifier import FloatArray, is_inside_region
from tocsin.briefing.result_types import LdaTheme, RegionThemes
from tocsin.columnar.conversion import to_numpy, to_string_array
from tocsin.discovery.term_extraction import TokenizedTexts, tokenize_texts
from tocsin.runtime.gensim_install import ensure_gensim_installed

# gensim warns about the low `_PASSES`, which suffice with `_compute_anchor_prior`.
logging.getLogger("gensim.models.ldamodel").setLevel(logging.ERROR)

_CANDIDATE_SHARE, _MIN_CANDIDATES, _MAX_CANDIDATES, _MAX_FITTED_POSTS = 0.2, 150, 1500, 500
_MAX_THEMES, _POSTS_PER_THEME, _MAX_THEME_WORDS = 4, 15, 5
_VOCABULARY_SIZE, _MIN_POST_COUNT, _MAX_POST_SHARE = 400, 3, 0.25
_PASSES, _ITERATIONS, _ALPHA, _ETA = 4, 6, 0.1, 0.05
_EXAMPLE_TERMS, _MIN_EXAMPLE_WEIGHT, _MIN_COLLOCATION_SHARE = 4, 0.7, 0.6
_MAX_LANGUAGES, _MIN_LANGUAGE_SHARE = 3, 0.02
# The English stop list was made for search engines, and has these content words.
_CONTENT_WORDS = {"felt", "fire", "help", "home", "room", "area", "affected"}
_NON_WORD = r"\S*\.[a-z]{2,4}/\S*|&[a-z]+;|\b[RM]T\b"  # such as a link without its scheme
_HIRAGANA = re.compile(r"[\u3040-\u309f]")  # the script of Japanese endings and particles


def themes(posts: pa.Table) -> RegionThemes:
    """Return the LDA topics inside and outside the affected region.

    Args:
        posts: A result of `event_posts`. The most useful ones are sampled, one per author.

    Raises:
        TocsinError: If gensim is missing and cannot be installed.
    """
    inside = is_inside_region(posts)
    return RegionThemes(inside=_find_themes(posts, inside), outside=_find_themes(posts, ~inside))


def _find_themes(posts: pa.Table, mask: Mask) -> list[LdaTheme]:
    # Most posts are only "Earthquake!", and their topics would consist of swear words.
    candidate_count = max(int(_CANDIDATE_SHARE * mask.sum()), _MIN_CANDIDATES)
    rows = np.sort(arrays.find_top_indices(to_numpy(posts["useful"]) * mask, candidate_count))
    rows = sample_evenly(rows, _MAX_CANDIDATES)
    rows = rows[np.sort(np.unique(to_numpy(posts["voice"])[rows], return_index=True)[1])]
    rows = rows[find_distinct_text_indices(take_texts(posts, rows))]
    if len(rows) < _POSTS_PER_THEME:
        return []
    tokens = tokenize_texts(pc.replace_substring_regex(take_texts(posts, rows), _NON_WORD, " "))
    matrix, term_entries = _build_term_matrix(tokens)
    sample = sample_evenly(np.flatnonzero(matrix.sum(axis=1) >= 2), _MAX_FITTED_POSTS)
    theme_count = min(len(sample) // _POSTS_PER_THEME, _MAX_THEMES, matrix.shape[1] // 3)
    if theme_count < 1:
        return []
    matrix, rows = matrix[sample], rows[sample]
    probabilities, mixtures = _fit_lda(matrix, theme_count)
    is_repost, term_counts = to_numpy(posts["is_repost"])[rows], matrix.sum(axis=1)

    assignments, results = mixtures.argmax(axis=1), []
    for theme in np.unique(assignments):
        members = np.flatnonzero(assignments == theme)
        # A term that is common to all themes does not describe this one.
        scores = matrix[members].sum(axis=0) * probabilities[theme] / probabilities.sum(axis=0)
        terms = np.argsort(-scores, kind="stable")[: 2 * _MAX_THEME_WORDS]
        words = _build_phrases(tokens, [term_entries[term] for term in terms if scores[term] >= 1])
        if len(members) < _MIN_POST_COUNT or len(words) < 2:
            continue
        perplexity = matrix[members] @ -np.log(probabilities[theme]) / term_counts[members]
        is_mixed = mixtures[members, theme] < _MIN_EXAMPLE_WEIGHT
        lengths = np.minimum(term_counts[members], _EXAMPLE_TERMS)
        order = np.lexsort((perplexity, is_repost[members], is_mixed, -lengths))
        [example] = build_quotes(posts, rows[members[order[:1]]])
        share = round(len(members) / len(rows), 2)
        results.append(LdaTheme(words=words[:_MAX_THEME_WORDS], share=share, example=example))
    return sorted(results, key=lambda theme: -theme.share)


def _build_phrases(tokens: TokenizedTexts, term_entries: list[IntArray]) -> list[str]:
    """Spell each term, join the pairs that collocate, and drop the hashtags that repeat them."""
    spellings = map(tokens.find_common_spelling, term_entries)
    words = [max(_HIRAGANA.split(spelling), key=len) for spelling in spellings]
    spans = [tokens.term_spans[entries] for entries in term_entries]
    for first, second in permutations(range(len(words)), 2):
        if not (words[first] and words[second]):
            continue
        if np.isin(spans[first][:, 1] + 1, spans[second][:, 0]).mean() > _MIN_COLLOCATION_SHARE:
            words[min(first, second)] = f"{words[first]} {words[second]}"
            words[max(first, second)] = ""
    phrases: dict[str, str] = {}
    for word in filter(None, words):
        if not any(word.replace(" ", "") in other or other in word for other in phrases):
            phrases[word.replace(" ", "")] = word
    return list(phrases.values())


def _build_term_matrix(tokens: TokenizedTexts) -> tuple[Mask, list[IntArray]]:
    """Return the binary document-term matrix of the vocabulary, and each term's entry indices."""
    counts = tokens.document_frequencies
    in_range = (counts >= _MIN_POST_COUNT) & (counts <= _MAX_POST_SHARE * len(tokens))
    terms = np.flatnonzero(in_range & ~_compute_stop_word_mask(tokens))
    order, ends = np.argsort(tokens.term_ids, kind="stable"), counts.cumsum()
    term_entries: list[IntArray] = []
    for term in terms[np.argsort(-counts[terms], kind="stable")[:_VOCABULARY_SIZE]]:
        entries = order[ends[term] - counts[term] : ends[term]]
        word = tokens.text_bytes[slice(*tokens.term_spans[entries[0]])].tobytes().decode()
        if not _HIRAGANA.search(word):
            term_entries.append(entries)
    _, text_indices = tokens.get_entry_indices(np.arange(len(tokens)))
    matrix = np.zeros((len(tokens), len(term_entries)), bool)
    for column, entries in enumerate(term_entries):
        matrix[text_indices[entries], column] = True
    return matrix, term_entries


def _compute_stop_word_mask(tokens: TokenizedTexts) -> Mask:
    """Mask the terms on the stop lists that cover the most text, as `lang` is often wrong."""
    hashes, language_masks = _load_stop_words()
    indices = hashes.searchsorted(tokens.term_hashes).clip(max=len(hashes) - 1)
    language_masks = language_masks[:, indices] & (hashes[indices] == tokens.term_hashes)
    mask = np.zeros(len(tokens.term_hashes), bool)
    for _ in range(_MAX_LANGUAGES):
        gains = (language_masks & ~mask) @ tokens.document_frequencies
        if gains.max() >= _MIN_LANGUAGE_SHARE * len(tokens.term_ids):
            mask |= language_masks[gains.argmax()]
    return mask


@cache
def _load_stop_words() -> tuple[NDArray[np.uint64], Mask]:
    """Return the sorted hashes of all stop words, and a mask of them for each language."""
    lists = [stopwordsiso.stopwords(lang) - _CONTENT_WORDS for lang in sorted(stopwordsiso.langs())]
    tokens = tokenize_texts(to_string_array([word for words in lists for word in words]))
    languages = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    language_masks = np.zeros((len(lists), len(tokens.term_hashes)), bool)
    language_masks[np.repeat(languages, np.diff(tokens.row_offsets)), tokens.term_ids] = True
    order = tokens.term_hashes.argsort()
    return tokens.term_hashes[order], language_masks[:, order]


def _fit_lda(matrix: Mask, theme_count: int) -> tuple[FloatArray, FloatArray]:
    """Return each theme's term probabilities, and each post's mixture of themes."""
    ensure_gensim_installed()
    from gensim.models import LdaModel

    corpus = [[(term, 1) for term in np.flatnonzero(row).tolist()] for row in matrix]
    model = LdaModel(
        corpus,
        theme_count,
        id2word=dict.fromkeys(range(matrix.shape[1]), ""),
        passes=_PASSES,
        iterations=_ITERATIONS,
        update_every=0,
        eval_every=None,
        alpha=_ALPHA,
        eta=_ETA + _compute_anchor_prior(matrix, theme_count),
        random_state=0,
    )
    mixtures = model.inference(corpus)[0]
    return model.get_topics(), mixtures / mixtures.sum(axis=1, keepdims=True)


def _compute_anchor_prior(matrix: Mask, theme_count: int) -> FloatArray:
    """Return a prior that seeds each theme with a frequent term and its co-occurring terms.

    Posts are too short for LDA to converge from a random initialization in a few passes.
    """
    occurrences = matrix.astype(np.float32)
    cooccurrences: FloatArray = (occurrences.T @ occurrences).astype(float)
    contexts = cooccurrences / np.linalg.norm(cooccurrences, axis=1, keepdims=True).clip(min=1)
    scores, anchors = cooccurrences.diagonal().copy(), []
    for _ in range(theme_count):
        anchors.append(scores.argmax())
        scores *= (1 - contexts @ contexts[anchors[-1]]).clip(min=0) ** 2
    return cooccurrences[anchors] / 2
