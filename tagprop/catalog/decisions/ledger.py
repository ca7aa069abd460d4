"""What the log's entries come to: each image's lineage and verdicts, the tags' names, and the steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter

from tagprop.catalog.decisions.entries import ON_TAGS, Decision
from tagprop.catalog.decisions.verdicts import Verdicts
from tagprop.collection.spelling import tag_key


@dataclass(eq=False)
class Lineage:
    """The hashes that one image has had, the hash and path that it was last seen with, and its entries."""

    sha256s: set[str]
    sha256: str = ""
    path: str = ""
    entries: list[Decision] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        """All that it has had, with the latest last."""
        return list(dict.fromkeys(entry.path for entry in reversed(self.entries) if entry.path))[::-1]


class Ledger:
    """An entry whose step is undone counts for nothing, so what was there before it stands again."""

    def __init__(self, decisions: Sequence[Decision]) -> None:
        self.undone = {decision.undoes for decision in decisions if decision.undoes}
        # To give a name back is a rename too, as the decisions between the two must follow.
        self.renames = [
            decision
            for decision in decisions
            if decision.action == "rename" and not (decision.merges and decision.its_step in self.undone)
        ]
        self.lineage_of: dict[str, Lineage] = {}
        self.steps: dict[str, list[Decision]] = {}  # The owner's, oldest first.
        self.tags: dict[str, str] = {}  # By key, in the order in which the log first names them.
        self.descriptions: dict[str, str] = {}
        for decision in decisions:
            self._enter(decision)

    def extend(self, decisions: Sequence[Decision]) -> set[Lineage] | None:
        """Take later entries, and give the lineages that they touch. None asks for a new ledger."""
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

    def verdicts(self, lineage: Lineage) -> Verdicts:
        """Of a tag that was merged away, only an acceptance says anything of the tag that it went into."""
        verdicts, timeline = Verdicts(), []
        merged: dict[tuple[datetime, str], Decision] = {}
        for entry in lineage.entries:
            renames = self.renames_after(entry.time)
            if entry.action == "accept" and entry.untagged:  # Also once undone, it may be among the keywords.
                later = [rename for rename in self.renames if rename.time > entry.time]
                names = (renamed(entry.tag, later[:count]) for count in range(len(later) + 1))
                verdicts.added.update(map(tag_key, names))
            if entry.its_step in self.undone:
                continue
            if not (merge := merged_away(entry.tag, renames)):
                timeline.append((entry.time, entry))
            elif entry.action != "ask":
                merged[merge.time, merge.tag] = entry
        timeline += [(time, entry) for (time, _), entry in merged.items() if entry.action == "accept"]
        verdicts.struck = {tag_key(entry.tag) for entry in merged.values() if entry.action == "reject"}
        for _, entry in sorted(timeline, key=itemgetter(0)):
            verdicts.apply(entry, self.name_in(entry))
        return verdicts

    def name_in(self, entry: Decision) -> str:
        """The name that an entry's tag has now."""
        return self.name_now(entry.tag, entry.time)

    def name_now(self, tag: str, time: datetime) -> str:
        """Today's name of the tag that had this name at that time."""
        return renamed(tag, self.renames_after(time))

    def renames_since(self, known: Sequence[str]) -> list[Decision]:
        """Those that a run has not seen, which gives the ids of the others."""
        return _standing([rename for rename in self.renames if rename.id not in known])

    def renames_after(self, time: datetime) -> list[Decision]:
        return _standing([rename for rename in self.renames if rename.time > time]) if self.renames else []

    @property
    def aliases(self) -> dict[str, str]:
        """The name now of each earlier one, by its key. The owner's files still have those."""
        aliases: dict[str, str] = {}
        for rename in self.renames:
            aliases = {key: renamed(name, [rename]) for key, name in aliases.items()}
            aliases[tag_key(rename.tag)] = rename.to
            if rename.undoes:
                del aliases[tag_key(rename.tag)]
            aliases[tag_key(rename.to)] = rename.to
        return aliases

    def standing_steps(self) -> Iterator[list[Decision]]:
        """The steps that can be undone, newest first."""
        for step, entries in reversed(self.steps.items()):
            if step not in self.undone and not entries[0].undoes:
                yield entries

    def _enter(self, decision: Decision) -> None:
        if decision.is_owners or decision.step:
            self.steps.setdefault(decision.its_step, []).append(decision)
        stands = decision.its_step not in self.undone
        if decision.action in ("accept", "reject", "define"):
            tag = self.name_in(decision)
            self.tags.setdefault(tag_key(tag), tag)
            if decision.action == "define" and stands:
                self.descriptions[self.tags[tag_key(tag)]] = decision.description
        if decision.content and (stands or decision.action != "follow"):
            lineage = self.lineage_of.setdefault(decision.content, Lineage({decision.content}))
            if (earlier := self.lineage_of.get(decision.was or "", lineage)) is not lineage:
                lineage.sha256s |= earlier.sha256s
                lineage.entries = sorted(earlier.entries + lineage.entries, key=lambda entry: entry.time)
                self.lineage_of.update(dict.fromkeys(lineage.sha256s, lineage))
            lineage.sha256, lineage.path = decision.content, decision.path
            lineage.entries.append(decision)


def renamed(tag: str, renames: Sequence[Decision]) -> str:
    for rename in renames:
        tag = rename.to if tag_key(tag) == tag_key(rename.tag) else tag
    return tag


def merged_away(tag: str, renames: Sequence[Decision]) -> Decision | None:
    """The first of the renames that takes a tag into another, whose number and place it then has."""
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


def _standing(renames: list[Decision]) -> list[Decision]:
    """A rename and its undo cancel, or the undo would also take a tag that had the new name before."""
    paired = {rename.its_step for rename in renames} & {rename.undoes for rename in renames}
    return [rename for rename in renames if paired.isdisjoint((rename.its_step, rename.undoes))]
