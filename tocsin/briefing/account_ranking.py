"""Ranks the accounts to follow, and builds the retweet network.

The ranking combines locality and topic affinity, after Kumar, Morstatter, Zafarani and Liu (2013),
"Whom should I follow?".
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.briefing import array_selection as arrays
from tocsin.briefing import post_ranking
from tocsin.briefing.region_classifier import has_known_location
from tocsin.briefing.result_types import RecommendedAccount, RepostEdge, RepostNetwork, RepostNode
from tocsin.columnar.conversion import from_numpy, to_numpy, to_string_array

_MAX_CANDIDATES, _MAX_POSTS_PER_AUTHOR, _MAX_SOURCES = 200, 20, 5
_ESTIMATE_WEIGHT = 0.1  # of an estimated location, relative to a known one
_NAMED_REGION_LOCALITY, _MIN_SCORE = 0.5, 0.03


class _RepostGraph(NamedTuple):
    """The edges on which `target` reposted `source`. Both are indices into `names`."""

    names: pa.ChunkedArray
    source: arrays.IntArray
    target: arrays.IntArray  # -1 for a repost without an author
    repost_counts: arrays.IntArray

    def count_reposters(self) -> arrays.IntArray:
        """Return each account's number of reposters. A repost without an author counts as one."""
        weights = np.where(self.target < 0, self.repost_counts, 1)
        return np.bincount(self.source, weights, len(self.names)).astype(np.int64)


def whom_to_follow(posts: pa.Table, count: int = 5) -> list[RecommendedAccount]:
    """Return the authors with the highest product of locality and affinity, best first.

    Args:
        posts: A result of `event_posts`. Reposts do not contribute to a score.
        count: The maximum number of authors.
    """
    author_ids = to_numpy(posts["voice"])
    is_original = ~to_numpy(posts["is_repost"]) & to_numpy(posts["author"].is_valid())
    if not is_original.any():
        return []
    is_located = has_known_location(posts)
    weights = np.where(is_located, 1, _ESTIMATE_WEIGHT) * is_original
    # A local newsroom does not write first-hand posts, but it names the towns.
    naming = _NAMED_REGION_LOCALITY * to_numpy(posts["names_region"])
    inside_sums = np.bincount(author_ids, weights * np.maximum(to_numpy(posts["inside"]), naming))
    locality = inside_sums / np.bincount(author_ids, weights).clip(min=_ESTIMATE_WEIGHT)
    usefulness = to_numpy(posts["useful"]) * is_original
    coarse_scores = locality * np.bincount(author_ids, usefulness)
    candidates = arrays.find_top_indices(coarse_scores, _MAX_CANDIDATES)

    rows = np.flatnonzero(np.isin(author_ids, candidates) & is_original)
    rows = arrays.find_top_rows_per_group(author_ids, usefulness, rows, _MAX_POSTS_PER_AUTHOR)
    # Of near-duplicates, only the earliest counts.
    rows = rows[post_ranking.find_distinct_text_indices(arrays.take_texts(posts, rows))]
    post_scores = post_ranking.compute_content_scores(posts, rows)
    # The squares make a few high-scoring posts outweigh many low-scoring ones.
    affinity = np.tanh(np.sqrt(np.bincount(author_ids[rows], post_scores**2, len(locality))) / 2)
    scores = locality * affinity

    graph, accounts = _build_repost_graph(posts), []
    for author_id in arrays.find_top_indices(scores * (scores >= _MIN_SCORE), count):
        mask = author_ids[rows] == author_id
        [example] = post_ranking.build_quotes(posts, [rows[mask][post_scores[mask].argmax()]])
        name = pc.utf8_lower(post_ranking.get_display_names(posts.slice(rows[mask][0], 1)))[0]
        node_mask = to_numpy(pc.equal(pc.utf8_lower(graph.names), name))
        account = RecommendedAccount(
            author=example.author or "",
            posts=int((author_ids == author_id).sum()),
            reposted=int(graph.count_reposters()[node_mask].sum()),
            locality=round(float(locality[author_id]), 2),
            located=bool(is_located[author_ids == author_id].any()),
            affinity=round(float(affinity[author_id]), 2),
            example=example,
        )
        accounts.append(account)
    return accounts


def retweet_network(posts: pa.Table, most: int = 60) -> RepostNetwork:
    """Return the most reposted accounts, and the subgraph of reposts around them.

    Args:
        posts: A result of `event_posts`.
        most: The maximum number of nodes.
    """
    graph = _build_repost_graph(posts)
    reposter_counts, has_target = graph.count_reposters(), graph.target >= 0
    source_counts = np.bincount(graph.target[has_target], minlength=len(reposter_counts))
    sources = arrays.find_top_indices(reposter_counts.astype(float), max(most // 4, 1))
    # The sources add their most active reposters round-robin, so that none fills the subgraph.
    pairs = np.flatnonzero(has_target & np.isin(graph.source, sources))
    pairs = pairs[np.lexsort((-source_counts[graph.target[pairs]], graph.source[pairs]))]
    rounds = np.arange(len(pairs)) - graph.source[pairs].searchsorted(graph.source[pairs])
    reposters = graph.target[pairs[np.lexsort((-reposter_counts[graph.source[pairs]], rounds))]]
    node_ids = list(dict.fromkeys([*sources.tolist(), *reposters[: 16 * most].tolist()]))[:most]

    names = {node: graph.names[node].as_py() for node in node_ids}
    nodes = [
        RepostNode(name=name, reposted=int(reposter_counts[node]), reposts=int(source_counts[node]))
        for node, name in names.items()
    ]
    edge_mask = np.isin(graph.source, node_ids) & np.isin(graph.target, node_ids)
    edges = [
        RepostEdge(source=names[source], target=names[target], reposts=repost_count)
        for source, target, repost_count in np.column_stack(graph[1:])[edge_mask].tolist()
    ]
    return RepostNetwork(
        reposts=int(graph.repost_counts.sum()),
        accounts=int(np.count_nonzero(reposter_counts + source_counts)),
        sources=nodes[: min(len(sources), _MAX_SOURCES)],
        nodes=nodes,
        edges=edges,
    )


def _build_repost_graph(posts: pa.Table) -> _RepostGraph:
    reposts = posts.select(["handle", "author", "reposted_author"])
    reposts = reposts.filter(pc.and_(posts["is_repost"], posts["reposted_author"].is_valid()))
    chunks = [*reposts["reposted_author"].chunks, *post_ranking.get_display_names(reposts).chunks]
    names = pa.chunked_array([to_string_array([]), *chunks])
    # Handles are case-insensitive on every platform.
    codes = arrays.encode_as_integers(pc.utf8_lower(names)).astype(np.int64)
    distinct_codes, first_indices = np.unique(codes, return_index=True)
    source, target = codes.reshape(2, -1)
    pairs, counts = np.unique((source << 32 | target + 1)[source != target], return_counts=True)
    names = names.take(from_numpy(first_indices[distinct_codes >= 0]))
    return _RepostGraph(names, pairs >> 32, (pairs & 0xFFFFFFFF) - 1, counts)
