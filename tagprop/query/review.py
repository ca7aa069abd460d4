"""The owner's decisions beside one version of a store. They take effect at once, and not only after a run."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

import numpy as np

from tagprop.catalog.branches import Branch, Branches
from tagprop.catalog.decisions.entries import Decision
from tagprop.catalog.decisions.ledger import Ledger, Lineage
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.collection.spelling import tag_key
from tagprop.compiled import Array
from tagprop.query.tally import Tally
from tagprop.settings import Remembered, Settings
from tagprop.store.snapshot import Snapshot


class Review:
    """With `as_of_run`, it has only the decisions that the version's run found, and is only for reading."""

    def __init__(self, snapshot: Snapshot, settings: Settings | None = None, as_of_run: bool = False) -> None:
        self.snapshot, self.catalog, self._as_of_run = snapshot, snapshot.catalog, as_of_run
        folder = (settings and settings.decisions) or snapshot.manifest.settings["decisions"]
        self.log = DecisionLog(snapshot.store.location, folder)
        self.ledger = Ledger([])  # Both are as `current` last found them.
        self.latest = self._tally_of_all()
        self._generation, self._n_entries = 0, 0
        self._branches = lru_cache(maxsize=1)(self._branches_of)

    def current(self) -> Tally:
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
                self.ledger.extend(decisions[self._n_entries :]) if is_grown and self._n_entries else None
            )
            if touched is None:
                self.ledger = Ledger(decisions)
                self.latest = self._tally_of_all()
            else:
                self.latest = self._updated(self.latest, touched)
            self._generation, self._n_entries = self.log.generation, len(decisions)
            return self.latest

    def branch(self, tally: Tally, name: str) -> Branch:
        """A tag with all that lies below it, or a level of the hierarchy that is no tag itself."""
        branch = self._branches(tally.vocabulary, len(tally.tags)).named(name, tally.find(name))
        if branch and any(map(tally.is_in_use, branch.tag_ids)):
            return branch
        raise tally.unknown(name)

    def latest_answers(self, tally: Tally, tag_id: int | None, n_answers: int) -> Array:
        """The rows of the latest answers that teach a tag, or none if it has fewer than `n_answers`."""
        if tag_id is None or len(teaching := tally.answers(tag_id)[0]) < n_answers:
            return np.empty(0, int)
        key, teaching_rows, latest = tag_key(tally.tags[tag_id]), set(teaching.tolist()), dict[int, None]()
        with self.log.lock:
            ledger = self.ledger
            sha256s = (
                ledger.lineage_of[entry.content].sha256
                for step in ledger.standing_steps()
                if not step[0].bulk
                for entry in reversed(step)
                if entry.action in ("accept", "reject") and tag_key(ledger.name_in(entry)) == key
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

    def _tally_of_all(self) -> Tally:
        ledger, summary, stored = self.ledger, self.catalog.summary, self.snapshot.manifest.settings
        settings = Remembered(synonyms=stored["synonyms"], exclude_tags=stored["exclude_tags"])
        vocabulary = Vocabulary.of_catalog(summary, settings, ledger)
        descriptions = {
            tag_key(vocabulary.spelt(tag) or ""): description
            for tag, description in ledger.descriptions.items()
        }
        for tag in ledger.tags.values():
            vocabulary.add(tag)
        by_name = {tag: descriptions[tag_key(tag)] for tag in vocabulary.tags if tag_key(tag) in descriptions}
        empty = Tally(
            vocabulary,
            len(summary.vocabulary),
            vocabulary.merged(),
            by_name,
            np.zeros(len(self.catalog.ids), bool),
        )
        return self._updated(empty, ledger.lineages())

    def _updated(self, tally: Tally, lineages: Iterable[Lineage]) -> Tally:
        for tag in self.ledger.tags.values():
            tally.vocabulary.add(tag)
        lineage_of = {sha256: lineage for lineage in lineages for sha256 in lineage.sha256s}
        rows = self.catalog.rows_of(list(lineage_of))
        by_row = {row: self.ledger.verdicts(lineage_of[sha256]) for sha256, row in rows.items()}
        return tally.updated(self.catalog, by_row)
