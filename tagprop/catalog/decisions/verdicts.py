"""From the log to each image's lineage, and to where its tags stand."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tagprop.catalog.decisions.log import Decision
from tagprop.collection.spelling import tag_key


@dataclass(eq=False)
class Lineage:
    """The hashes that one image has had, and the hash and path that it was last seen with."""

    sha256s: set[str]
    sha256: str = ""
    path: str = ""


@dataclass
class Verdicts:
    tags: dict[str, tuple[str, bool]] = field(default_factory=dict)  # By key: the tag, and whether it holds.
    done: bool = False
    # Keys of tags that were accepted on an untagged image. An export may since have put them among its
    # keywords, where they must not pass for a full list of its tags.
    added: set[str] = field(default_factory=set)
    asked: dict[str, tuple[str, float, int]] = field(default_factory=dict)  # By key: tag, chance and rank.

    def that_are(self, accepted: bool) -> list[str]:
        return [tag for tag, holds in self.tags.values() if holds == accepted]

    def apply(self, decision: Decision) -> None:
        if decision.action in ("done", "reopen"):
            self.done = decision.action == "done"
        elif decision.action == "ask":
            assert decision.chance and decision.rank
            self.asked.setdefault(tag_key(decision.tag), (decision.tag, decision.chance, decision.rank))
        elif decision.action != "follow":
            key = tag_key(decision.tag)
            self.tags.pop(key, None)
            if decision.action != "clear":
                self.tags[key] = decision.tag, decision.action == "accept"
            if decision.action == "accept" and decision.untagged:
                self.added.add(key)


def lineages(decisions: Sequence[Decision]) -> dict[str, Lineage]:
    """The lineage of every hash that the decisions name."""
    found: dict[str, Lineage] = {}
    for decision in decisions:
        lineage = found.setdefault(decision.content, Lineage({decision.content}))
        if decision.was in found and found[decision.was] is not lineage:
            lineage.sha256s |= found[decision.was].sha256s
            found.update(dict.fromkeys(lineage.sha256s, lineage))
        lineage.sha256, lineage.path = decision.content, decision.path
    return found
