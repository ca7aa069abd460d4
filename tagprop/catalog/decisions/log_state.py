"""The state that the log's entries add up to: each image's labels, the tags' names, and the steps."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter, itemgetter

from tagprop.catalog.bulk import collector_paused
from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.decisions.entries import ON_TAGS, Decision
from tagprop.sources.names.spelling import tag_key


@dataclass(eq=False, slots=True)
class Lineage:
    """One image through its edits: all its hashes, its latest hash and path, and its entries."""

    sha256s: set[str]
    sha256: str = ""
    path: str = ""
    entries: list[Decision] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        """Every path that the image has had, with the latest last."""
        return list(dict.fromkeys(entry.path for entry in reversed(self.entries) if entry.path))[::-1]


class LogState:
    """An undone entry is ignored, so the state before it applies again."""

    @collector_paused()
    def __init__(self, decisions: Sequence[Decision]) -> None:
        self.undone = {decision.undoes for decision in decisions if decision.undoes}
        # To give a name back is a rename too, as the decisions between the two must follow.
        self.renames = [
            decision
            for decision in decisions
            if decision.action == "rename" and not (decision.merges and decision.its_step in self.undone)
        ]
        self._rename_positions: dict[str, list[int]] = {}  # In `renames`, by the key of the old name.
        for position, rename in enumerate(self.renames):
            self._rename_positions.setdefault(tag_key(rename.tag), []).append(position)
        self._rename_steps = {rename.its_step: rename for rename in self.renames}
        self._rename_undos = {rename.undoes for rename in self.renames}
        self.lineage_of: dict[str, Lineage] = {}
        self.steps: dict[str, list[Decision]] = {}  # The owner's, oldest first.
        self.tags: dict[str, str] = {}  # By key, in the order in which the log first names them.
        self.descriptions: dict[str, str] = {}
        self.deleted: dict[str, str] = {}  # By key. To define a tag brings it back.
        for decision in decisions:
            self._enter(decision)

    def extend(self, decisions: Sequence[Decision]) -> set[Lineage] | None:
        """Add later entries and return the lineages they touch, or None if the state must be rebuilt."""
        undone = [entry for decision in decisions for entry in self.steps.get(decision.undoes, ())]
        touching = [*undone, *(decision for decision in decisions if decision.action != "undo")]
        if any(entry.action in (*ON_TAGS, "follow") for entry in touching) or any(
            decision.undoes and decision.undoes not in self.steps for decision in decisions
        ):
            return None
        for decision in decisions:
            self._enter(decision)
        self.undone.update(decision.undoes for decision in decisions if decision.undoes)
        return {self.lineage_of[entry.content] for entry in touching if entry.content in self.lineage_of}

    def lineages(self) -> list[Lineage]:
        return list(dict.fromkeys(self.lineage_of.values()))

    def decided_labels(self, lineage: Lineage) -> DecidedLabels:
        """Replay an image's entries. If tag A was merged into B, only an acceptance of A carries over."""
        labels, timeline = DecidedLabels(), []
        merged: dict[tuple[datetime, str], Decision] = {}  # The last entry on each tag that was merged away.
        for entry in lineage.entries:
            if entry.action == "accept" and entry.untagged:  # Even if undone, it may be among the keywords.
                labels.added.add(tag_key(entry.tag))
                for rename in self.renames_of(entry.tag, entry.time, with_undone=True):
                    labels.added.add(tag_key(rename.to))
            if entry.its_step in self.undone:
                continue
            renames = self.renames_of(entry.tag, entry.time)
            if not (renames and (merge := merged_away(entry.tag, renames))):
                timeline.append((entry.time, entry))
            elif entry.action != "ask":
                merged[merge.time, merge.tag] = entry
        if merged:
            timeline += [(time, entry) for (time, _), entry in merged.items() if entry.action == "accept"]
            timeline.sort(key=itemgetter(0))
            labels.struck = {tag_key(entry.tag) for entry in merged.values() if entry.action == "reject"}
        for _, entry in timeline:
            labels.apply(entry, self.name_in(entry))
        return labels

    def name_in(self, entry: Decision) -> str:
        """The name that an entry's tag has now."""
        return self.name_now(entry.tag, entry.time) if self.renames else entry.tag

    def name_now(self, tag: str, time: datetime) -> str:
        """Today's name of the tag that had this name at that time."""
        return renamed(tag, self.renames_of(tag, time))

    def renames_since(self, known: Sequence[str]) -> list[Decision]:
        """The renames that a run has not seen. `known` has the ids of those that it has."""
        seen = set(known)
        return _without_undone([rename for rename in self.renames if rename.id not in seen])

    def renames_of(self, tag: str, after: datetime, with_undone: bool = False) -> list[Decision]:
        """The renames that have led from the name that a tag had at one time to its name now."""
        if not self.renames or tag_key(tag) not in self._rename_positions:
            return []
        found: list[Decision] = []
        start = bisect_right(self.renames, after, key=attrgetter("time"))
        while True:
            positions = self._rename_positions.get(tag_key(tag), [])
            if (index := bisect_left(positions, start)) == len(positions):
                return found
            rename, start = self.renames[positions[index]], positions[index] + 1
            if with_undone or not self._cancels_out(rename, after):
                found.append(rename)
                tag = rename.to

    def _cancels_out(self, rename: Decision, after: datetime) -> bool:
        """Whether an entry is a rename or its undo, where both came after the given time."""
        undone = self._rename_steps.get(rename.undoes)
        return rename.its_step in self._rename_undos or bool(undone and undone.time > after)

    @property
    def aliases(self) -> dict[str, str]:
        """Today's name for each earlier name's key. The owner's files still have the earlier names."""
        aliases: dict[str, str] = {}
        for rename in self.renames:
            aliases = {key: renamed(name, [rename]) for key, name in aliases.items()}
            aliases[tag_key(rename.tag)] = rename.to
            if rename.undoes:
                del aliases[tag_key(rename.tag)]
            aliases[tag_key(rename.to)] = rename.to
        return aliases

    def undoable_steps(self) -> Iterator[list[Decision]]:
        """The steps that can be undone, newest first."""
        for step, entries in reversed(self.steps.items()):
            if step not in self.undone and not entries[0].undoes:
                yield entries

    def _enter(self, decision: Decision) -> None:
        if decision.is_owners or decision.step:
            self.steps.setdefault(decision.its_step, []).append(decision)
        is_in_force = decision.its_step not in self.undone
        if decision.action in ("accept", "reject", "define"):
            tag = self.name_in(decision)
            self.tags.setdefault(tag_key(tag), tag)
            if decision.action == "define" and is_in_force:
                self.descriptions[self.tags[tag_key(tag)]] = decision.description
                self.deleted.pop(tag_key(tag), None)
        elif (
            decision.action == "delete"
            and is_in_force
            and not merged_away(decision.tag, self.renames_of(decision.tag, decision.time))
        ):
            self.deleted[tag_key(self.name_in(decision))] = self.name_in(decision)
        if decision.content and (is_in_force or decision.action != "follow"):
            if (lineage := self.lineage_of.get(decision.content)) is None:
                lineage = self.lineage_of[decision.content] = Lineage({decision.content})
            if (earlier := self.lineage_of.get(decision.was or "", lineage)) is not lineage:
                lineage = self._joined(earlier, lineage)
            lineage.sha256, lineage.path = decision.content, decision.path
            lineage.entries.append(decision)

    def _joined(self, earlier: Lineage, later: Lineage) -> Lineage:
        """The earlier lineage takes in the later, which is short, so a long chain of edits stays linear."""
        earlier.sha256s |= later.sha256s
        self.lineage_of.update(dict.fromkeys(later.sha256s, earlier))
        if later.entries:
            by_time = attrgetter("time")
            first = bisect_right(earlier.entries, later.entries[0].time, key=by_time)
            earlier.entries[first:] = sorted(earlier.entries[first:] + later.entries, key=by_time)
        return earlier


def renamed(tag: str, renames: Sequence[Decision]) -> str:
    for rename in renames:
        tag = rename.to if tag_key(tag) == tag_key(rename.tag) else tag
    return tag


def merged_away(tag: str, renames: Sequence[Decision]) -> Decision | None:
    """The first of the renames that merges the tag into another tag."""
    for rename in renames:
        if rename.merges and tag_key(tag) == tag_key(rename.tag):
            return rename
        tag = renamed(tag, [rename])
    return None


def renamed_levels(levels: Mapping[str, Sequence[str]], renames: Sequence[Decision]) -> dict[str, list[str]]:
    """What lies above each tag in a hierarchy, by the key of its name now."""
    return {
        tag_key(renamed(tag, renames)): [renamed(level, renames) for level in above]
        for tag, above in levels.items()
        if not merged_away(tag, renames)
    }


def _without_undone(renames: list[Decision]) -> list[Decision]:
    """Drop each rename with its undo. The undo would also rename a tag that had the new name before."""
    paired = {rename.its_step for rename in renames} & {rename.undoes for rename in renames}
    return [rename for rename in renames if paired.isdisjoint((rename.its_step, rename.undoes))]
