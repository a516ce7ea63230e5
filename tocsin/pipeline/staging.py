"""The executors' part of a write: data files in a staging directory, not yet in any table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tocsin.columnar.conversion import create_empty_table, to_numpy, to_string_array
from tocsin.config.settings import DetectionSettings
from tocsin.detection.input_rows import INPUT_SCHEMA, build_input_rows
from tocsin.posts.rejected_records import WHOLE_FILE_POSITION
from tocsin.posts.schema import SIGNALS_SCHEMA, ParsedBatch
from tocsin.storage.protocol import Storage
from tocsin.timestamps import MICROS_PER_MINUTE, get_current_micros
from tocsin.warehouse.data_files import DataFile, micros_to_arrow, write_files
from tocsin.warehouse.table_definitions import POSTS, REJECTS

type SourceBatch = tuple[str, ParsedBatch]  # the name of a source, and records parsed from it


class NonPostRecords(NamedTuple):
    """The reader's output other than posts."""

    rejects: pa.Table
    signals: pa.Table
    sources: set[str]
    readable_sources: set[str]  # those with a post or a signal
    warnings: Sequence[str]

    @classmethod
    def from_parsed(
        cls, batches: Sequence[SourceBatch], warnings: Sequence[str] = ()
    ) -> NonPostRecords:
        """Collect the rejects and signals of `batches`, with the reader's `warnings`."""
        rejects = [
            parsed.rejects.set_column(0, "file", to_string_array([source] * len(parsed.rejects)))
            for source, parsed in batches
            if len(parsed.rejects)
        ]
        return cls(
            pa.concat_tables(rejects or [batches[0][1].rejects]).combine_chunks(),
            pa.concat_tables(parsed.signals for _, parsed in batches).combine_chunks(),
            {source for source, _ in batches},
            {source for source, parsed in batches if len(parsed.posts) or len(parsed.signals)},
            tuple(warnings),
        )

    @property
    def nbytes(self) -> int:
        """The size of `rejects`, under the name that `pa.Table` uses."""
        return int(self.rejects.nbytes)


@dataclass
class StagedBatch:
    """The files that tasks have staged, and the metadata that the driver needs."""

    post_files: list[DataFile] = field(default_factory=list)
    reject_files: list[DataFile] = field(default_factory=list)
    minutes: set[int] = field(default_factory=set)  # the epoch minutes of the posts
    signals: pa.Table = field(default_factory=lambda: create_empty_table(SIGNALS_SCHEMA))
    input_rows: pa.Table = field(default_factory=lambda: create_empty_table(INPUT_SCHEMA))
    sources: set[str] = field(default_factory=set)
    readable_sources: set[str] = field(default_factory=set)
    first_reject_causes: dict[str, str] = field(default_factory=dict)  # by source
    read_failures: dict[str, str] = field(default_factory=dict)  # why reading a source stopped
    warnings: dict[str, None] = field(default_factory=dict)  # the reader's, as an ordered set

    def add_posts(
        self, storage: Storage, directory: str, posts: pa.Table, detection: DetectionSettings | None
    ) -> None:
        """Write `posts` to `directory` in `storage`, and keep the input rows for `detection`."""
        self.post_files += write_files(storage, POSTS, directory, posts)
        self.minutes.update(np.unique(to_numpy(posts["created_at"]) // MICROS_PER_MINUTE).tolist())
        if detection:
            rows = build_input_rows(posts, detection.detector, detection.weak_topics)
            self.input_rows = pa.concat_tables([self.input_rows, rows])

    def add_non_posts(self, storage: Storage, directory: str, parts: list[NonPostRecords]) -> None:
        """Write the rejects of `parts` to `directory` in `storage`, and keep their other fields."""
        rejects = pa.concat_tables(part.rejects for part in parts)
        timestamps = micros_to_arrow(np.full(len(rejects), get_current_micros()))
        rejects = rejects.append_column(REJECTS.time_column, timestamps)
        self.reject_files += write_files(storage, REJECTS, directory, rejects)
        signals = pa.concat_tables([self.signals, *(part.signals for part in parts)])
        self.signals = signals.combine_chunks()
        for part in parts:
            self.sources |= part.sources
            self.readable_sources |= part.readable_sources
            self.warnings |= dict.fromkeys(part.warnings)
        columns = (rejects[name].to_pylist() for name in ("file", "position", "cause"))
        for source, position, cause in zip(*columns, strict=True):
            self.first_reject_causes.setdefault(source, cause)
            if position == WHOLE_FILE_POSITION:
                self.read_failures[source] = cause

    def merge(self, other: StagedBatch) -> None:
        """Add `other`, the output of a later task."""
        self.post_files += other.post_files
        self.reject_files += other.reject_files
        self.minutes |= other.minutes
        self.signals = pa.concat_tables([self.signals, other.signals])
        self.input_rows = pa.concat_tables([self.input_rows, other.input_rows])
        self.sources |= other.sources
        self.readable_sources |= other.readable_sources
        self.first_reject_causes = other.first_reject_causes | self.first_reject_causes
        self.read_failures |= other.read_failures
        self.warnings |= other.warnings

    def describe_unreadable_sources(self) -> list[str]:
        """Return an error message for each source that was partly or entirely unreadable."""
        unreadable = self.first_reject_causes.keys() - self.readable_sources
        causes = {source: self.first_reject_causes[source] for source in unreadable}
        for source in self.read_failures.keys() & self.readable_sources:
            causes[source] = f"{self.read_failures[source]}. Only a part of it is stored"
        return [f"{source}: {cause}" for source, cause in sorted(causes.items())]
