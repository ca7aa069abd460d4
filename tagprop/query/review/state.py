"""The owner's decisions beside one version of a store. They take effect at once, and not only after a run."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

import numpy as np

from tagprop.catalog.branches import Branch, Branches
from tagprop.catalog.decisions.entries import Decision
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.catalog.decisions.log_state import Lineage, LogState
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.compiled import Array
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.settings import Remembered, Settings
from tagprop.sources.names.spelling import tag_key
from tagprop.store.snapshot import Snapshot


class Review:
    """With `as_of_run`, it has only the decisions that the version's run found, and is only for reading."""

    def __init__(self, snapshot: Snapshot, settings: Settings | None = None, as_of_run: bool = False) -> None:
        self.snapshot, self.catalog, self._as_of_run = snapshot, snapshot.catalog, as_of_run
        folder = (settings and settings.decisions) or snapshot.manifest.settings["decisions"]
        self.log = DecisionLog(snapshot.store.location, folder)
        self.log_state = LogState([])  # Both are as `current` last found them.
        self.latest = self._label_table_of_all()
        self._generation, self._n_entries = 0, 0
        self._branches = lru_cache(maxsize=1)(self._branches_of)

    def current(self) -> LabelTable:
        """The same one comes back while the log is unchanged, and a new entry costs only its own image."""
        with self.log.lock:
            n_learnt = self.catalog.summary.n_decisions
            decisions = self.log.read(n_learnt)
            if self._as_of_run:
                owners = [position for position, entry in enumerate(decisions) if entry.is_owners]
                decisions = decisions[: min(owners[n_learnt:], default=len(decisions))]
            is_grown = self._generation == self.log.generation
            if is_grown and len(decisions) == self._n_entries:
                return self.latest
            touched = (
                self.log_state.extend(decisions[self._n_entries :]) if is_grown and self._n_entries else None
            )
            if touched is None:
                self.log_state = LogState(decisions)
                self.latest = self._label_table_of_all()
            else:
                self.latest = self._updated(self.latest, touched)
            self._generation, self._n_entries = self.log.generation, len(decisions)
            return self.latest

    def branch(self, label_table: LabelTable, name: str) -> Branch:
        """A tag with all that lies below it, or a level of the hierarchy that is no tag itself."""
        branch = self._branches(label_table.vocabulary, len(label_table.tags)).named(
            name, label_table.find(name)
        )
        if branch and any(map(label_table.is_in_use, branch.tag_ids)):
            return branch
        raise label_table.unknown(name)

    def latest_answers(self, label_table: LabelTable, tag_id: int | None, n_answers: int) -> Array:
        """The rows of the latest answers that teach a tag, or none if it has fewer than `n_answers`."""
        if tag_id is None or len(teaching := label_table.answers(tag_id)[0]) < n_answers:
            return np.empty(0, int)
        key, teaching_rows, latest = (
            tag_key(label_table.tags[tag_id]),
            set(teaching.tolist()),
            dict[int, None](),
        )
        with self.log.lock:
            log_state = self.log_state
            sha256s = (
                log_state.lineage_of[entry.content].sha256
                for step in log_state.undoable_steps()
                if not step[0].bulk
                for entry in reversed(step)
                if entry.action in ("accept", "reject") and tag_key(log_state.name_in(entry)) == key
            )
            # The log is read from its end, and only as far as is needed.
            while len(latest) < n_answers and (batch := list(islice(sha256s, n_answers))):
                row_of = self.catalog.rows_of(batch)
                rows = (row_of[sha256] for sha256 in batch if sha256 in row_of)
                latest |= dict.fromkeys(row for row in rows if row in teaching_rows)
        return np.array(list(latest)[:n_answers], int)

    def log_entries(self) -> list[Decision]:
        with self.log.lock:
            return list(self.log.read())

    def _branches_of(self, vocabulary: Vocabulary, n_tags: int) -> Branches:
        return Branches(vocabulary.tags[:n_tags], vocabulary.parents)

    def _label_table_of_all(self) -> LabelTable:
        log_state, summary, stored = self.log_state, self.catalog.summary, self.snapshot.manifest.settings
        settings = Remembered(synonyms=stored["synonyms"], exclude_tags=stored["exclude_tags"])
        vocabulary = Vocabulary.of_catalog(summary, settings, log_state)
        descriptions = {
            tag_key(vocabulary.spelt(tag) or ""): description
            for tag, description in log_state.descriptions.items()
        }
        for tag in log_state.tags.values():
            vocabulary.add(tag)
        by_name = {tag: descriptions[tag_key(tag)] for tag in vocabulary.tags if tag_key(tag) in descriptions}
        empty = LabelTable(
            vocabulary,
            len(summary.vocabulary),
            vocabulary.merged(),
            by_name,
            np.zeros(len(self.catalog.ids), bool),
        )
        return self._updated(empty, log_state.lineages())

    def _updated(self, label_table: LabelTable, lineages: Iterable[Lineage]) -> LabelTable:
        for tag in self.log_state.tags.values():
            label_table.vocabulary.add(tag)
        lineage_of = {sha256: lineage for lineage in lineages for sha256 in lineage.sha256s}
        rows = self.catalog.rows_of(list(lineage_of))
        by_row = {row: self.log_state.decided_labels(lineage_of[sha256]) for sha256, row in rows.items()}
        return label_table.updated(self.catalog, by_row)
