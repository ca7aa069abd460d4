"""The owner's decisions beside one version of a store. They take effect at once, and not only after a run."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from tagprop.catalog.decisions.entries import Decision
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.catalog.decisions.log_state import Lineage, LogState
from tagprop.catalog.image_sets import NO_IDS
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.compiled import Ids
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
        self.log_state = LogState([])  # As `read_log` last found it.
        self._generation, self._n_entries = 0, 0
        self._label_table = self._without_labels()
        self._outdated: set[Lineage] | None = None  # The images whose labels lag behind, if the table does.

    def read_log(self) -> None:
        """Bring `log_state` up to date."""
        with self.log.lock:
            n_learnt = self.catalog.summary.n_decisions
            decisions = self.log.read(n_learnt)
            if self._as_of_run:
                owners = [position for position, entry in enumerate(decisions) if entry.is_owners]
                decisions = decisions[: min(owners[n_learnt:], default=len(decisions))]
            has_only_grown = self._generation == self.log.generation
            if has_only_grown and len(decisions) == self._n_entries:
                return
            can_extend = has_only_grown and self._n_entries
            if can_extend and (touched := self.log_state.extend(decisions[self._n_entries :])) is not None:
                self._outdated = self._outdated or set()
                self._outdated.update(touched)
            else:
                self.log_state = LogState(decisions)
                self._label_table, self._outdated = self._without_labels(), set(self.log_state.lineages())
            self._generation, self._n_entries = self.log.generation, len(decisions)

    def current(self) -> LabelTable:
        """Give the label table. It stays while the log does, and a new entry costs only its own image."""
        with self.log.lock:
            self.read_log()
            if self._outdated is not None:
                self._label_table, self._outdated = self._updated(self._label_table, self._outdated), None
            return self._label_table

    def for_names(self, tags: Iterable[str]) -> LabelTable:
        """Give a table that finds and spells some tags. For the run's tags, no labels are replayed."""
        with self.log.lock:
            self.read_log()
            table = self._label_table
            first_ids = (min(table.vocabulary.ids_of([tag]), default=np.inf) for tag in tags)
            return table if max(first_ids, default=-1) < table.n_modelled else self.current()

    def latest_answers(self, label_table: LabelTable, tag_id: int | None, n_answers: int) -> Ids:
        """List the images of a tag's latest answers, or none if it has fewer than `n_answers`."""
        if tag_id is None or len(answered := label_table.answers(tag_id)["id"]) < n_answers:
            return NO_IDS
        key, answered_ids = tag_key(label_table.tags[tag_id]), set(answered.tolist())
        latest: dict[int, None] = {}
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
                ids = self.catalog.ids_of(batch).values()
                latest |= dict.fromkeys(image_id for image_id in ids if image_id in answered_ids)
        return np.array(list(latest)[:n_answers], np.int32)

    def log_entries(self) -> list[Decision]:
        with self.log.lock:
            return list(self.log.read())

    def _without_labels(self) -> LabelTable:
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
        tags = tuple(vocabulary.tags)
        return LabelTable(vocabulary, len(summary.vocabulary), vocabulary.merged(), by_name, tags)

    def _updated(self, label_table: LabelTable, lineages: Iterable[Lineage]) -> LabelTable:
        for tag in self.log_state.tags.values():
            label_table.vocabulary.add(tag)
        lineage_of = {sha256: lineage for lineage in lineages for sha256 in lineage.sha256s}
        ids = self.catalog.ids_of(list(lineage_of))
        by_id = {ids[sha256]: self.log_state.decided_labels(lineage_of[sha256]) for sha256 in ids}
        return label_table.updated(self.catalog, by_id)
