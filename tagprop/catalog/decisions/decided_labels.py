"""One image's labels, after all the decisions on it."""

from dataclasses import dataclass, field

from tagprop.catalog.decisions.entries import Decision
from tagprop.model.boxes import Box
from tagprop.sources.names.spelling import tag_key


@dataclass
class DecidedLabels:
    tags: dict[str, tuple[str, bool]] = field(default_factory=dict)  # By key: the tag, and whether it holds.
    unseen: dict[str, str] = field(default_factory=dict)  # By key: the tags that were accepted in bulk.
    boxes: dict[str, Box] = field(default_factory=dict)  # By key, for some of the tags that hold.
    done: bool = False
    # Keys of tags that were accepted on an untagged image. An export may since have put them among its
    # keywords, where they must not pass for a full list of its tags.
    added: set[str] = field(default_factory=set)
    struck: set[str] = field(default_factory=set)  # Keys of tags that were rejected, and then merged away.
    asked: dict[str, tuple[str, float, int]] = field(default_factory=dict)  # Checks: tag, probability, rank.

    @property
    def says_anything(self) -> bool:
        return bool(self.tags or self.unseen or self.done)

    def that_are(self, accepted: bool) -> list[str]:
        return [tag for tag, holds in self.tags.values() if holds == accepted]

    def apply(self, decision: Decision, tag: str) -> None:
        """Apply the next decision. `tag` is the name that the decision's tag has now."""
        key = tag_key(tag)
        if decision.action in ("done", "reopen"):
            self.done = decision.action == "done"
            if self.done:  # The owner has then seen all its tags.
                self.tags |= {key: (seen, True) for key, seen in self.unseen.items()}
                self.unseen = {}
        elif decision.action == "ask":
            assert decision.chance and decision.rank
            self.asked.setdefault(key, (tag, decision.chance, decision.rank))
        elif decision.action != "follow":
            self.tags.pop(key, None)
            self.unseen.pop(key, None)
            if decision.box:
                self.boxes[key] = decision.box
            if decision.action != "accept" or decision.bulk:
                self.boxes.pop(key, None)
            if decision.bulk:
                self.unseen[key] = tag
            elif decision.action != "clear":
                self.tags[key] = tag, decision.action == "accept"
