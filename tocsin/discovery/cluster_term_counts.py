"""The term counts of a cluster, compared with those of the rest of the stream."""

from typing import NamedTuple

import numpy as np

from tocsin.discovery.bag_of_words import BoolArray, Float64Array, Int32Array, Int64Array
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.term_bursts import sum_by_group
from tocsin.discovery.term_frequency import TermFrequencies, get_term_counts
from tocsin.timestamps import HOURS_PER_DAY, MICROS_PER_HOUR

_MIN_LIFT, _MIN_DAILY_LIFT = 2, 3  # over other times, and over the same hours of other days


class TermCounts(NamedTuple):
    """The terms of some posts. `term_ids` and the counts have one item for each distinct term."""

    term_ids: Int32Array
    counts: Int64Array
    term_indices: Int64Array  # for each occurrence: the index of its term in `term_ids`
    post_indices: Int64Array  # and the index of its post
    post_lengths: Int64Array  # in terms
    stream_counts: Float64Array  # in the entire stream
    outside_counts: Float64Array  # before the first of the posts and after the last
    same_hour_counts: Float64Array  # the daily mean of those, in the same hours of the day
    duration: Float64Array  # from the first post to the last: in clock ticks, and in posts
    outside_duration: Float64Array  # the remainder of the stream

    def count_terms_in_posts(self, post_mask: BoolArray) -> Float64Array:
        """Return the count of each term in the posts of `post_mask`."""
        return sum_by_group(self.term_indices, post_mask[self.post_indices], len(self.term_ids))

    def count_terms_per_post(self, term_mask: BoolArray) -> Float64Array:
        """Return how many of the terms of `term_mask` each post contains."""
        return sum_by_group(self.post_indices, term_mask[self.term_indices], len(self.post_lengths))

    def is_above_baseline(self, counts: Float64Array) -> BoolArray:
        """Return a mask of the terms whose `counts` are well above their rate at other times."""
        inside, outside = self.duration[0], self.outside_duration[0]
        return np.asarray(counts * outside >= _MIN_LIFT * self.outside_counts * inside)

    def compute_log_likelihood_ratios(self, counts: Float64Array) -> Float64Array:
        """Return the log-likelihood ratio that each of `counts` is a rise beyond the daily cycle.

        A term's share of all posts must rise too, or any volume spike would be a story.
        """
        inside, outside = self.duration[:, None], self.outside_duration[:, None]
        inside_counts = np.maximum(counts, 1e-9)
        rates = (inside_counts + self.outside_counts) / (inside + outside)
        ratios = inside_counts * np.log(inside_counts / inside / rates)
        ratios += self.outside_counts * np.log(self.outside_counts / outside / rates)
        rising = self.is_above_baseline(counts) & (inside_counts / inside[1] > rates[1])
        rising &= counts >= _MIN_DAILY_LIFT * self.same_hour_counts
        return np.where(rising, ratios.min(axis=0), 0)


class ClusteredCorpus(NamedTuple):
    """A `corpus` and its results from a clusterer, which may have processed other posts too."""

    corpus: Corpus
    labels: Int64Array
    positions: Float64Array
    frequencies: TermFrequencies

    def list_clusters(self, min_size: int) -> list[Int64Array]:
        """Return the rows of each cluster that has at least `min_size` posts."""
        order = self.labels.argsort(kind="stable")
        labels = self.labels[order]
        large = np.unique(labels[min_size - 1 :][labels[min_size - 1 :] == labels[: 1 - min_size]])
        starts, stops = labels.searchsorted(large), labels.searchsorted(large, "right")
        return [order[start:stop] for start, stop in zip(starts, stops, strict=True)]

    def count_terms(self, rows: Int64Array) -> TermCounts:
        """Count the terms of the ascending `rows`."""
        corpus = self.corpus
        entries, posts = corpus.get_entry_indices(rows)
        occurrences = corpus.term_ids[entries]
        terms, inverse, counts = np.unique(occurrences, return_inverse=True, return_counts=True)
        inside = corpus.count_terms_in_range(terms, rows[0], rows[-1])
        post_hours = corpus.timestamps[rows] // MICROS_PER_HOUR % HOURS_PER_DAY
        hours = np.flatnonzero(np.bincount(post_hours))
        total, hourly = get_term_counts(self.frequencies, corpus.term_hashes[terms], hours)
        other_days = self.frequencies.day_counts[hours].mean() - 1
        daily = (hourly - inside) / other_days if other_days >= 1 else np.zeros(len(terms))
        outside = np.maximum(total - inside, 0) + 0.5
        duration = self.positions[rows[-1]] - self.positions[rows[0]] + 1
        durations = duration, np.maximum(self.frequencies.post_totals - duration, 1)
        lengths = np.bincount(posts, minlength=len(rows))
        return TermCounts(terms, counts, inverse, posts, lengths, total, outside, daily, *durations)
