"""The owner's decisions beside one version of a store. They take effect at once, and not only after a run."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from tagprop.catalog.decisions.entries import Decision
from tagprop.catalog.decisions.log import DecisionLog, LogCheckpoint
from tagprop.catalog.decisions.log_state import Lineage, LogState
from tagprop.catalog.image_sets import NO_IDS
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.compiled import Ids
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.settings import Remembered, Settings
from tagprop.sources.names.spelling import tag_key
from tagprop.store.catalog.catalog import Check
from tagprop.store.checkpoints import Checkpoints
from tagprop.store.snapshot import Snapshot


class Review:
    """With `as_of_run`, it has only the decisions that the version's run found, and is only for reading."""

    def __init__(self, snapshot: Snapshot, settings: Settings | None = None, as_of_run: bool = False) -> None:
        self.snapshot, self.catalog, self._as_of_run = snapshot, snapshot.catalog, as_of_run
        folder = (settings and settings.decisions) or snapshot.manifest.settings["decisions"]
        self.log = DecisionLog(snapshot.store.location, folder)
        self._log_state, self._generation, self._n_entries = LogState([]), 0, 0
        self._label_table = self._without_labels(self._log_state, ())
        self._outdated: set[Lineage] | None = None  # The images whose labels lag behind, if the table does.
        self._may_resume = not as_of_run
        self._saved: LabelTable | None = None  # The table that the store's checkpoint has.

    @property
    def log_state(self) -> LogState:
        """The state of the whole log, as it is now."""
        with self.log.lock:
            n_learnt = self.catalog.summary.n_decisions
            decisions = self.log.read(n_learnt)
            if self._as_of_run:
                owners = [position for position, entry in enumerate(decisions) if entry.is_owners]
                decisions = decisions[: min(owners[n_learnt:], default=len(decisions))]
            has_only_grown, new = self._generation == self.log.generation, decisions[self._n_entries :]
            if has_only_grown and not new:
                return self._log_state
            can_extend = has_only_grown and self._n_entries and not self._add_a_tag(new)
            if can_extend and (touched := self._log_state.extend(new)) is not None:
                self._outdated = self._outdated or set()
                self._outdated.update(touched)
            else:
                self._log_state = log_state = LogState(decisions)
                self._label_table = self._without_labels(log_state, log_state.tags.values())
                self._outdated = set(log_state.lineages())
            self._generation, self._n_entries = self.log.generation, len(decisions)
            return self._log_state

    def current(self) -> LabelTable:
        """Give the label table. It stays while the log does, and a new entry costs only its own image."""
        with self.log.lock:
            self._resume()
            if not (self.log.is_resumed and self._follow_checkpoint()):
                log_state = self.log_state
                if self._outdated is not None:
                    self._update_labels(log_state, self._outdated)
                    self._outdated = None
            return self._label_table

    def log_end(self) -> tuple[int, list[str]]:
        """Count the log's entries, and give the id of any last one."""
        with self.log.lock:
            self._resume()
            self.log.check()
            return self.log.n_entries, [entry.id for entry in self.log.latest(1)]

    def save_checkpoint(self) -> None:
        """Spare the next command the parsing and the replay of the log. A torn log is always read whole."""
        with self.log.lock:
            table = self.current()
            if table is self._saved or self.log.torn or not self.log.n_entries:
                return
            state = json.dumps([self.log.checkpoint(), table.tags[table.n_modelled :], table.checks]).encode()
            self._saved = table
        arrays = {"state": np.frombuffer(state, np.uint8), "labels": table.labels, "done_ids": table.done_ids}
        Checkpoints(self.snapshot).save("labels", **arrays)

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

    def _resume(self) -> None:
        may_resume, self._may_resume = self._may_resume, False
        if may_resume and (saved := Checkpoints(self.snapshot).load("labels")):
            checkpoint, new_tags, checks = json.loads(saved["state"].tobytes())
            if self.log.resume(LogCheckpoint(*checkpoint)):
                self._n_entries = self.log.n_entries
                self._label_table = self._saved = replace(
                    self._without_labels(LogState(self.log.excerpt(set())), new_tags),
                    labels=saved["labels"],
                    done_ids=saved["done_ids"],
                    checks=[Check(*check) for check in checks],
                )

    def _follow_checkpoint(self) -> bool:
        """Replay only the images of a resumed log's new entries. False where all the log is needed."""
        self.log.check(self.catalog.summary.n_decisions)
        new = self.log.latest(self.log.n_entries - self._n_entries)
        if not self.log.is_resumed or self._add_a_tag(new) or not all(entry.is_on_one_image for entry in new):
            return False
        if sha256s := {entry.content for entry in new}:
            log_state = LogState(self.log.excerpt(sha256s))
            self._update_labels(log_state, {log_state.lineage_of[sha256] for sha256 in sha256s})
            self._n_entries = self.log.n_entries
        return True

    def _add_a_tag(self, entries: Sequence[Decision]) -> bool:
        """Earlier entries on other images may name a new tag too, as checks do."""
        tags = {entry.tag for entry in entries if entry.action in ("accept", "reject")}
        return not all(self._label_table.vocabulary.ids_of([tag]) for tag in tags)

    def _without_labels(self, log_state: LogState, tags: Iterable[str]) -> LabelTable:
        summary, stored = self.catalog.summary, self.snapshot.manifest.settings
        settings = Remembered(synonyms=stored["synonyms"], exclude_tags=stored["exclude_tags"])
        vocabulary = Vocabulary.of_catalog(summary, settings, log_state)
        descriptions = {
            tag_key(vocabulary.spelt(tag) or ""): description
            for tag, description in log_state.descriptions.items()
        }
        for tag in tags:
            vocabulary.add(tag)
        by_name = {tag: descriptions[tag_key(tag)] for tag in vocabulary.tags if tag_key(tag) in descriptions}
        return LabelTable(vocabulary, len(summary.vocabulary), vocabulary.merged(), by_name)

    def _update_labels(self, log_state: LogState, lineages: Iterable[Lineage]) -> None:
        lineage_of = {sha256: lineage for lineage in lineages for sha256 in lineage.sha256s}
        ids = self.catalog.ids_of(list(lineage_of))
        by_id = {ids[sha256]: log_state.decided_labels(lineage_of[sha256]) for sha256 in ids}
        self._label_table = self._label_table.updated(self.catalog, by_id)
