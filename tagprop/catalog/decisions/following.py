"""The one rule by which a decision finds its image, through moves, copies and edits."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tagprop.catalog.decisions.log import Decision
from tagprop.catalog.decisions.verdicts import Lineage, Verdicts, lineages
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.files import File
from tagprop.store.locations import printable


@dataclass(frozen=True)
class Whereabouts:
    """Where a collection's images are, at least those that decisions name. Paths are printable.

    The last three fields tell what a scan saw change. A published version is as a scan that saw no change.
    """

    path_of: Mapping[str, str]  # The first path of each hash.
    at_path: Mapping[str, str]  # The hash of the usable file at each path.
    skipped: Collection[str] = ()  # The paths of files that cannot be used for now.
    taken_over: Collection[str] = ()  # Paths to which an image that was known under another has moved.
    edited_copies: Mapping[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of_scan(cls, files: list[File], earlier: dict[str, File]) -> "Whereabouts":
        usable = [file for file in files if not file.problem]
        known = {file.sha256 for file in earlier.values()}
        arrived = [
            file for file in usable if file.path not in earlier or earlier[file.path].sha256 != file.sha256
        ]
        return cls(
            path_of={file.sha256: printable(file.path) for file in reversed(usable)},
            at_path={printable(file.path): file.sha256 for file in usable},
            skipped={printable(file.path) for file in files if file.problem},
            taken_over={printable(file.path) for file in arrived if file.sha256 in known},
            edited_copies=_edited_copies(usable, earlier, known),
        )

    @classmethod
    def of_catalog(cls, catalog: Catalog, decisions: Sequence[Decision]) -> "Whereabouts":
        by_sha256 = lineages(decisions)
        rows = catalog.rows_of(list(by_sha256))
        lost = {
            lineage.path
            for lineage in by_sha256.values()
            if lineage.path and lineage.sha256s.isdisjoint(rows)
        }
        rows_at = catalog.rows_at(sorted(lost))
        return cls(
            path_of=dict(zip(rows, catalog.row_paths.take(list(rows.values())).to_pylist(), strict=True))
            if rows
            else {},
            at_path=dict(zip(rows_at, catalog.sha256s(list(rows_at.values())), strict=True)) if lost else {},
        )

    def locate(self, lineage: Lineage) -> list[str]:
        """The hashes that an image has now: any of its own, else that of the file at its last path."""
        if present := sorted(sha256 for sha256 in lineage.sha256s if sha256 in self.path_of):
            return present + sorted({new for old in present for new in self.edited_copies.get(old, ())})
        is_edit = lineage.path in self.at_path and lineage.path not in self.taken_over
        return [self.at_path[lineage.path]] if is_edit else []

    def standing(self, decisions: Sequence[Decision]) -> dict[str, Verdicts]:
        """Where each image stands, by the hash that it has now."""
        by_sha256 = lineages(decisions)
        located = {lineage: self.locate(lineage) for lineage in set(by_sha256.values())}
        verdicts: dict[str, Verdicts] = {}
        for decision in decisions:
            for sha256 in located[by_sha256[decision.content]]:
                verdicts.setdefault(sha256, Verdicts()).apply(decision)
        return verdicts

    def moves(self, decisions: Sequence[Decision]) -> list[dict[str, Any]]:
        """Entries for the log, so that an image that is moved now and edited later is still found."""
        by_sha256, moves = lineages(decisions), []
        for lineage in dict.fromkeys(by_sha256.values()):
            found, there = self.locate(lineage), self.at_path.get(lineage.path)
            if lineage.path in self.skipped or there == lineage.sha256:
                continue
            sha256 = found[0] if found and lineage.sha256 not in found else lineage.sha256
            path = lineage.path if there == sha256 else self.path_of.get(sha256, "")
            if (sha256, path) != (lineage.sha256, lineage.path):
                moves.append({"action": "follow", "was": lineage.sha256, "content": sha256, "path": path})
        return moves + [
            {"action": "follow", "was": old, "content": new, "path": self.path_of[new]}
            for old in self.edited_copies.keys() & by_sha256.keys()
            for new in self.edited_copies[old]
        ]


def _edited_copies(files: list[File], earlier: dict[str, File], known: set[str]) -> dict[str, list[str]]:
    """The new hashes of each old one that was edited at one of its paths, and stayed at another."""
    pairs = [(earlier[file.path].sha256, file.sha256) for file in files if file.path in earlier]
    stayed, edits = {old for old, new in pairs if old == new}, defaultdict(list)
    for old, new in pairs:
        if old in stayed and new not in known:
            edits[old].append(new)
    return edits
