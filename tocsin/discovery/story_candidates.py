"""Joins branches of term bursts into candidate stories, and merges those of one event."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from tocsin.discovery.author_diversity import compute_post_weights
from tocsin.discovery.bag_of_words import Float64Array, Int64Array
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.story import compute_keyword_weights
from tocsin.discovery.term_bursts import PostTimeline, assign_intervals, find_bursts, sum_by_group

CORE_QUANTILES = (0.02, 0.9)  # of a story's timestamps: the range in which it is tested
_MIN_LOG_LIFT = np.log(4)  # a post matches a story if the log lifts of its terms sum to this
_MIN_OVERLAP = 0.55  # a branch joins a candidate that already has this share of its volume
_MIN_SIMILARITY = 0.35  # the share of their posts or keywords at which two stories merge
# Two members are separate events if they are this dissimilar, and the later has this relative size.
_SPLIT_SIMILARITY, _MIN_SPLIT_SHARE = 0.2, 1 / 3


class BurstIndex:
    """The timeline and the term bursts of `corpus`."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        seconds = corpus.timestamps / 1e6
        intervals, width = assign_intervals(seconds)
        weights = compute_post_weights(corpus, intervals)
        offsets = intervals.searchsorted(np.arange(intervals[-1] + 2))
        volume = sum_by_group(intervals, weights)
        self.timeline = PostTimeline(seconds, intervals, width, offsets, weights, volume)
        corpus.release_memory()
        self.bursts = find_bursts(corpus, self.timeline)
        corpus.release_memory()
        self.burst_post_matrix = self._build_burst_post_matrix()

    def iter_candidates(self, branches: list[Int64Array]) -> Iterator[tuple[Int64Array, ...]]:
        """Join the `branches` that share posts, and yield each group's bursts and matching rows."""
        # A story's terms rarely all burst at once, so it spans several branches.
        weights, scored = self.timeline.post_weights, list(map(self._sum_log_lifts, branches))
        order = np.argsort([-weights[rows] @ lifts for rows, lifts in scored], kind="stable")
        labels, groups = np.full(len(weights), -1), defaultdict[int, list[Int64Array]](list)
        for index in order.tolist():
            rows, lifts = scored[index]
            shares = np.bincount(labels[rows] + 1, weights[rows], 2)[1:] / weights[rows].sum()
            label = int(shares.argmax()) if shares.max() >= _MIN_OVERLAP else len(groups)
            groups[label].append(branches[index])
            labels[rows[(lifts >= _MIN_LOG_LIFT) & (labels[rows] < 0)]] = label
        for bursts in map(np.concatenate, groups.values()):
            rows, lifts = self._sum_log_lifts(bursts)
            yield bursts, rows[lifts >= _MIN_LOG_LIFT]

    def find_matching_posts(self, terms: Int64Array, core: slice) -> Int64Array:
        """Return the rows, at any time, that match `terms` by their lifts in the rows `core`."""
        matrix, weights = self.corpus.build_post_term_matrix(terms), self.timeline.post_weights
        counts, volume = weights[core] @ matrix[core], weights[core].sum()
        baseline = (weights @ matrix - counts + 1) / (self.timeline.volume.sum() - volume + 1)
        log_lifts = np.log(np.maximum(counts / volume / baseline, 1))
        return np.flatnonzero(matrix @ log_lifts >= _MIN_LOG_LIFT)

    def _sum_log_lifts(self, bursts: Int64Array) -> tuple[Int64Array, Float64Array]:
        """Return the rows of `bursts`, and for each the sum of the log lifts of its terms."""
        posts = self.burst_post_matrix[bursts]
        rows, inverse = np.unique(posts.indices, return_inverse=True)
        log_lifts = np.log(self.bursts.lifts[bursts]).repeat(np.diff(posts.indptr))
        return rows.astype(np.int64), sum_by_group(inverse, log_lifts)

    def _build_burst_post_matrix(self) -> sparse.csr_array:
        """Return a row for each burst. The dot product of two rows is their shared volume."""
        offsets, postings = self.timeline.interval_offsets, [np.empty(0, np.int32)]
        for term, start, stop in zip(*self.bursts[:3], strict=True):
            rows = self.corpus.get_rows_with_term(term)
            postings.append(rows[slice(*rows.searchsorted(offsets[[start, stop]]))])
        rows, ends = np.concatenate(postings), np.cumsum(list(map(len, postings)))
        shape = (len(postings) - 1, len(self.corpus))
        return sparse.csr_array((np.sqrt(self.timeline.post_weights[rows]), rows, ends), shape)


@dataclass
class _StoryGroup:
    """A story and its merged `members`. They add rows but no terms, which limits chaining."""

    rows: Int64Array
    initial_size: int
    start: float
    end: float
    terms: Int64Array
    weights: Float64Array  # a unit vector
    members: list[_StoryGroup] = field(default_factory=list)

    def compute_similarity(self, smaller: _StoryGroup) -> float:
        gap = max(self.start, smaller.start) - min(self.end, smaller.end)
        if gap > min(self.end - self.start, smaller.end - smaller.start):
            return 0
        _, left, right = np.intersect1d(self.terms, smaller.terms, True, return_indices=True)
        cosine = self.weights[left] @ smaller.weights[right]
        return max(float(cosine), float(np.isin(smaller.rows, self.rows).mean()))

    def should_split(self, story: _StoryGroup) -> bool:
        """Return whether `story` shares only a term, such as a country, with the members."""
        if not self.members or len(story.rows) < _MIN_SPLIT_SHARE * self.initial_size:
            return False
        return all(member.compute_similarity(story) < _SPLIT_SIMILARITY for member in self.members)


def merge_similar_stories(index: BurstIndex, stories: list[Int64Array]) -> list[Int64Array]:
    """Merge each of `stories`, rows of `index`, into a larger one that is similar and near."""
    groups: list[_StoryGroup] = []
    for rows in sorted(stories, key=len, reverse=True):
        start, end = np.quantile(index.timeline.timestamps[rows], CORE_QUANTILES).tolist()
        weights = compute_keyword_weights(index.corpus, rows)
        terms = np.flatnonzero(weights)
        unit_weights = np.sqrt(weights[terms] / weights.sum())
        story = _StoryGroup(rows, len(rows), start, end, terms, unit_weights)
        similarities = [group.compute_similarity(story) for group in groups]
        if max(similarities, default=0) < _MIN_SIMILARITY:
            groups.append(story)
        elif (group := groups[np.argmax(similarities)]).should_split(story):
            group.rows = np.union1d(np.setdiff1d(group.rows, rows), group.members[0].rows)
            groups.append(story)
        else:
            group.rows = np.union1d(group.rows, rows)
            group.members.append(story)
    return [group.rows for group in groups]
