"""The owner's decisions beside one version of a store. They take effect at once, and not only after a run."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tagprop.catalog.branches import Branch, Branches
from tagprop.catalog.decisions.following import Whereabouts
from tagprop.catalog.decisions.log import Decision, DecisionLog, OwnersAction
from tagprop.catalog.decisions.verdicts import lineages
from tagprop.catalog.rows import checks_of
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.errors import InputError, unknown
from tagprop.settings import Remembered, Settings
from tagprop.store.artifacts.catalog import Check, Reviewed
from tagprop.store.snapshot import Snapshot


class Review:
    def __init__(self, snapshot: Snapshot, settings: Settings | None = None) -> None:
        self._snapshot = snapshot
        folder = (settings and settings.decisions) or snapshot.manifest.settings["decisions"]
        self.log = DecisionLog(snapshot.store.location, folder)
        self._latest: tuple[list[Decision], Reviewed] | None = None

    def tag_id(self, tag: str) -> int:
        """The id of a tag, in any of its spellings."""
        if not (tag_ids := self._vocabulary.ids_of([tag])):
            raise unknown("tag", tag, self._snapshot.catalog.vocabulary)
        return tag_ids[0]

    def branch(self, name: str) -> Branch:
        """A tag with all that lies below it, or a level of the hierarchy that is no tag itself."""
        if branch := self._branches.named(name, next(iter(self._vocabulary.ids_of([name])), None)):
            return branch
        raise unknown("tag", name, self._snapshot.catalog.vocabulary)

    def current(self) -> Reviewed:
        decisions, latest = self.log.read(self._snapshot.catalog.summary.n_decisions), self._latest
        if latest is None or latest[0] is not decisions:
            self._latest = latest = decisions, self._resolve(decisions)
        return latest[1]

    def rejected(self, sha256s: Sequence[str]) -> list[list[int]]:
        """The ids of the rejected tags of each image, whether it is in the collection or not."""
        rejected = self.current().rejected
        rows = self._snapshot.catalog.rows_of(sha256s) if rejected.nnz else {}
        return [rejected[[rows[sha256]]].indices.tolist() if sha256 in rows else [] for sha256 in sha256s]

    def decide(self, choices: Sequence[tuple[int, OwnersAction, str | None]]) -> list[Decision]:
        """Each choice is a row, an action and its tag. All are recorded, or none."""
        if any((action in ("done", "reopen")) == bool(tag) for _, action, tag in choices):
            raise InputError("`accept`, `reject` and `clear` need a tag, and `done` and `reopen` take none.")
        catalog = self._snapshot.catalog
        sha256s = catalog.sha256s([row for row, _, _ in choices])
        entries = [
            {
                "action": action,
                "content": sha256,
                "path": catalog.row_paths[row].as_py(),
                "tag": catalog.vocabulary[self.tag_id(tag)] if tag else "",
                "untagged": not catalog.tagged[row],
            }
            for (row, action, tag), sha256 in zip(choices, sha256s, strict=True)
        ]
        return self.log.record(entries)

    def ask(self, checks: Sequence[Check]) -> None:
        """Note how the checks were drawn, so that their answers can be weighed whenever they come."""
        catalog = self._snapshot.catalog
        entries = [
            {
                "action": "ask",
                "content": sha256,
                "path": catalog.row_paths[check.row].as_py(),
                "tag": catalog.vocabulary[check.tag_id],
                "chance": check.chance,
                "rank": check.rank,
            }
            for check, sha256 in zip(checks, catalog.sha256s([check.row for check in checks]), strict=True)
        ]
        self.log.record(entries)

    def take_in(self, decisions: Sequence[Decision]) -> tuple[int, int]:
        """Import decisions. Gives how many were new, and how many of their images this version lacks.

        Those wait for their image. Another picture at the same path must not pass for an edit of it.
        """
        before = lineages(self.log.read())
        added, after = self.log.add(decisions), lineages(self.log.read())
        rows = self._snapshot.catalog.rows_of(list(after))
        absent = [
            lineage
            for lineage in dict.fromkeys(after.values())
            if lineage.sha256s.isdisjoint(rows) and lineage.sha256s.isdisjoint(before)
        ]
        self.log.record(
            [
                {"action": "follow", "content": lineage.sha256, "path": ""}
                for lineage in absent
                if lineage.path
            ]
        )
        return added, len(absent)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        synonyms = self._snapshot.manifest.settings["synonyms"]
        return Vocabulary.of_catalog(self._snapshot.catalog.summary, Remembered(synonyms=synonyms))

    @cached_property
    def _branches(self) -> Branches:
        return Branches(self._snapshot.catalog.vocabulary, self._snapshot.catalog.summary.parents)

    def _resolve(self, decisions: list[Decision]) -> Reviewed:
        catalog = self._snapshot.catalog
        standing = Whereabouts.of_catalog(catalog, decisions).standing(decisions)
        by_row = {row: standing[sha256] for sha256, row in catalog.rows_of(list(standing)).items()}
        done = np.zeros(len(catalog.ids), bool)
        done[[row for row, verdicts in by_row.items() if verdicts.done]] = True
        decided = {row: self._vocabulary.decided(verdicts.tags.values()) for row, verdicts in by_row.items()}
        drawn = [
            Check(row, *rest)
            for row, verdicts in by_row.items()
            if verdicts.asked and not catalog.test[row]
            for rest in checks_of(verdicts, self._vocabulary)
        ]
        return Reviewed.of(decided, done, len(catalog.vocabulary), drawn)
