"""Computes `post_key`, which is equal for two records exactly when they are the same post.

Keys are stored, so this definition must never change. A key is the hex XXH3-128 digest of these
UTF-8 strings, joined by NUL, with an empty string for a null:

- for a platform's post: platform, id;
- for any other: an empty string, id, microseconds since 1970, author, and the text with ASCII
  whitespace trimmed;
- then, for a repeat of an identical row in a file, if its id is null or zero-padded by a
  spreadsheet: the number of preceding occurrences.
"""

import binascii
import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from xxhash import xxh3_128_digest

from tocsin.columnar.conversion import from_numpy, to_numpy, to_scalar

_NUL, _EMPTY = to_scalar("\0"), to_scalar("")


class PostKeyBuilder:
    """Computes the keys of a file. Retains 8 bytes per post that has a timestamp and no id.

    For concatenated files, `file_offsets` is the number of records that precede each.
    """

    def __init__(self, file_offsets: ArrayLike) -> None:
        self._file_offsets = np.asarray(file_offsets)
        self._runs: list[NDArray[np.uint64]] = []  # sorted hashes, each under half the previous run

    def compute_keys(
        self, posts: dict[str, pa.Array], numbers: NDArray[np.int64], has_padded_ids: bool
    ) -> pa.Array:
        """Return the keys of `posts`, records `numbers`. `has_padded_ids` means ambiguous ids."""
        ids, platforms, times = posts["id"], posts["platform"], posts["created_at"]
        is_native = pc.and_(platforms.is_valid(), ids.is_valid())
        identities = _join_fields(platforms, ids) if is_native.true_count else None
        if is_native.false_count or identities is None:
            micros = times.view(pa.int64()).cast(pa.string())
            text = pc.ascii_trim_whitespace(posts["text"])
            flat = _join_fields(_EMPTY, ids, micros, posts["author"], text)
            identities = flat if identities is None else pc.if_else(is_native, identities, flat)
        digests = _hash_strings(identities)
        if ids.null_count or has_padded_ids:
            lacks_id = to_numpy(ids.is_null()) | (has_padded_ids & ~to_numpy(is_native))
            has_time = to_numpy(times.is_valid())
            files = self._file_offsets.searchsorted(numbers) - 1
            # A post without a timestamp is never stored, so use its line number and save memory.
            ordinals = np.where(lacks_id & ~has_time, numbers - self._file_offsets[files], 0)
            hashes = digests[:, 0] ^ files.astype(np.uint64)
            ordinals[lacks_id & has_time] = self._count_preceding(hashes[lacks_id & has_time])
            repeats = np.flatnonzero(ordinals)
            suffixes = from_numpy(ordinals[repeats]).cast(pa.string())
            repeated = identities.take(from_numpy(repeats))
            digests[repeats] = _hash_strings(_join_fields(repeated, suffixes))
        offsets = pa.py_buffer(np.arange(0, 32 * len(digests) + 1, 32, dtype=np.int32))
        hex_digits = pa.py_buffer(binascii.hexlify(digests.tobytes()))
        return pa.StringArray.from_buffers(len(digests), offsets, hex_digits)

    def _count_preceding(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        """Return the number of earlier occurrences of each of `hashes`, and record them."""
        order = hashes.argsort(kind="stable")
        run = hashes[order]
        counts = np.empty(len(run), np.int64)
        counts[order] = np.arange(len(run)) - run.searchsorted(run)
        for seen in self._runs:
            counts[order] += seen.searchsorted(run, "right") - seen.searchsorted(run)
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs.append(run)
        return counts


def mask_first_occurrences(keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return a mask of the first occurrence of each of `keys`, from `keys_to_uint64_pairs`."""
    prefixes = np.sort(keys[:, 0])
    mask = ~np.isin(keys[:, 0], prefixes[1:][prefixes[1:] == prefixes[:-1]])
    collisions = np.flatnonzero(~mask)
    mask[collisions[np.unique(keys[collisions].view("V16"), return_index=True)[1]]] = True
    return mask


def keys_to_uint64_pairs(keys: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Return `keys`, of 32 hex digits each, as an array of shape (n, 2)."""
    chunks = filter(len, keys.chunks)
    digits = (pa.concat_arrays([chunk]).buffers()[2][: 32 * len(chunk)] for chunk in chunks)
    return np.frombuffer(b"".join(map(binascii.unhexlify, digits)), np.uint64).reshape(-1, 2)


def _join_fields(*fields: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*fields, _NUL, null_handling="replace")


def _hash_strings(strings: pa.Array) -> NDArray[np.uint64]:
    # Read one at a time, since building a list costs more than the hashing.
    read = io.BytesIO(strings.buffers()[2]).read
    digests = map(xxh3_128_digest, map(read, to_numpy(pc.binary_length(strings)).data))
    return np.fromiter(digests, "V16", len(strings)).view(np.uint64).reshape(-1, 2)
