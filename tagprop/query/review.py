"""The owner's decisions beside one version of a store. They take effect at once, and not only after a run."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tagprop.catalog.decisions.log import Decision, DecisionLog, OwnersAction
from tagprop.catalog.decisions.verdicts import Lineage, lineages, standing
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.errors import InputError, unknown
from tagprop.settings import Remembered, Settings
from tagprop.store.catalog import Reviewed
from tagprop.store.snapshot import Snapshot


class Review:
    def __init__(self, snapshot: Snapshot, settings: Settings | None = None) -> None:
        self._snapshot = snapshot
        place = (settings and settings.decisions) or snapshot.manifest.settings["decisions"]
        self.log = DecisionLog(snapshot.store.location, place)
        self._latest: tuple[list[Decision], Reviewed] | None = None

    def word(self, tag: str) -> int:
        """The number of a tag, in any of its spellings."""
        if not (numbers := self._vocabulary.ids_of([tag])):
            raise unknown("tag", tag, self._snapshot.catalog.vocabulary)
        return numbers[0]

    def current(self) -> Reviewed:
        decisions, latest = self.log.read(self._snapshot.catalog.summary["decisions"]), self._latest
        if latest is None or latest[0] is not decisions:
            self._latest = latest = decisions, self._resolve(decisions)
        return latest[1]

    def rejected(self, contents: Sequence[str]) -> dict[int, list[int]]:
        """The rejected words of those images that have any, by their place among the hashes."""
        rejected = self.current().rejected
        rows = self._snapshot.catalog.rows_of(contents) if rejected.nnz else {}
        return {
            place: rejected[[rows[own]]].indices.tolist() for place, own in enumerate(contents) if own in rows
        }

    def decide(self, choices: Sequence[tuple[int, OwnersAction, str | None]]) -> list[Decision]:
        """Each is a row, an action and its tag. All are recorded, or none."""
        if any((action in ("done", "reopen")) == bool(tag) for _, action, tag in choices):
            raise InputError("`accept`, `reject` and `clear` need a tag, and `done` and `reopen` take none.")
        catalog = self._snapshot.catalog
        contents = catalog.sha256s([row for row, _, _ in choices])
        entries = [
            {
                "action": action,
                "content": content,
                "path": catalog.row_paths[row].as_py(),
                "tag": catalog.vocabulary[self.word(tag)] if tag else "",
                "untagged": not catalog.tagged[row],
            }
            for (row, action, tag), content in zip(choices, contents, strict=True)
        ]
        return self.log.record(entries)

    def take_in(self, decisions: Sequence[Decision]) -> tuple[int, int]:
        """Import decisions. Gives how many were new, and how many of their images this version lacks.

        Those wait for their content. Another picture at the same path must not pass for an edit of them.
        """
        before = lineages(self.log.read())
        added, after = self.log.add(decisions), lineages(self.log.read())
        rows = self._snapshot.catalog.rows_of(list(after))
        absent = [
            own
            for own in dict.fromkeys(after.values())
            if own.sha256s.isdisjoint(rows) and own.sha256s.isdisjoint(before)
        ]
        self.log.record(
            [{"action": "follow", "content": own.sha256, "path": ""} for own in absent if own.path]
        )
        return added, len(absent)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.of_tags(
            self._snapshot.catalog.vocabulary,
            Remembered(synonyms=self._snapshot.manifest.settings["synonyms"]),
        )

    def _resolve(self, decisions: list[Decision]) -> Reviewed:
        catalog, known = self._snapshot.catalog, lineages(decisions)
        rows = catalog.rows_of(list(known))
        lost = {own.path for own in known.values() if own.path and not own.sha256s & rows.keys()}
        at_path = {
            path: (catalog.sha256s([row])[0], row) for path, row in catalog.rows_at(sorted(lost)).items()
        }

        def locate(lineage: Lineage) -> list[str]:
            return list(lineage.sha256s & rows.keys()) or list(at_path.get(lineage.path, ())[:1])

        all_rows = rows | dict(at_path.values())
        verdicts = {all_rows[content]: own for content, own in standing(decisions, locate).items()}
        done = np.zeros(len(catalog.ids), bool)
        done[[row for row, own in verdicts.items() if own.done]] = True
        words = {row: self._vocabulary.decided(own.tags.values()) for row, own in verdicts.items()}
        return Reviewed.of(words, done, len(catalog.vocabulary))
