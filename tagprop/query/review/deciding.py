"""Writing to the log. Each call is one step, which is recorded whole or not at all, and can be undone."""

import unicodedata
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple, get_args

from pydantic import TypeAdapter, ValidationError

from tagprop.catalog.decisions.entries import BEFORE_ALL, ON_TAGS, Decision, OwnersAction, ValidBox
from tagprop.catalog.decisions.log_state import merged_away
from tagprop.errors import InputError, unknown
from tagprop.model.boxes import Box
from tagprop.query.review.state import Review
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp.keywords import is_proposal
from tagprop.store.catalog.catalog import Catalog, Check

MAX_TAG_LETTERS, MAX_DESCRIPTION_LETTERS = 200, 1000
_BOX: TypeAdapter[Box] = TypeAdapter(ValidBox)
_TAGS_NAMED = 3
_PAST_TENSES = {
    "accept": "Accepted {tags} on {images}",
    "reject": "Rejected {tags} on {images}",
    "clear": "Took back {tags} on {images}",
    "done": "Marked {images} as done",
    "reopen": "Reopened {images}",
    "follow": "Attached earlier decisions to {images}",
}


class Choice(NamedTuple):
    image_id: int
    action: OwnersAction
    tag: str | None = None
    shown: OwnersAction | None = None  # The state that the owner saw. If it has changed, this is left out.
    box: Sequence[float] | None = None


class Deciding:
    def __init__(self, review: Review) -> None:
        self._review, self._log, self._catalog = review, review.log, review.catalog

    def decide(
        self, choices: Sequence[Choice], step: str = "", bulk: bool = False, shown_at: datetime | None = None
    ) -> list[Decision]:
        """Record some choices. A `step` that the log has already is not recorded again.

        The choices that were `shown` name their tags as those were named at `shown_at`, a time in the log.
        """
        for choice in choices:
            if choice.action not in get_args(OwnersAction):
                raise unknown("action", str(choice.action), get_args(OwnersAction))
            if (choice.action in ("done", "reopen")) == bool(choice.tag):
                raise InputError(
                    "`accept`, `reject` and `clear` need a tag, and `done` and `reopen` take none."
                )
        choices = [choice if choice.box is None else _with_checked_box(choice) for choice in choices]
        with self._log.lock:
            label_table = self._review.current()
            if step and (recorded := self._review.log_state.steps.get(step)):
                return recorded
            shown_tags = {choice.tag for choice in choices if choice.shown and choice.tag}
            names_now = {tag: self.same_tag_now(tag, shown_at) for tag in shown_tags}
            choices = [
                choice._replace(tag=names_now[choice.tag]) if choice.shown and choice.tag else choice
                for choice in choices
            ]
            asked = dict.fromkeys((choice.tag, choice.action) for choice in choices)
            names = {
                (tag, action): self._name(label_table, tag, action) if tag else "" for tag, action in asked
            }
            choices = [
                choice
                for choice in choices
                if not choice.shown or choice.shown == label_table.state(choice.image_id, choice.tag)
            ]
            images = image_fields(self._catalog, [choice.image_id for choice in choices])
            entries = [
                image
                | {"action": choice.action, "tag": names[choice.tag, choice.action]}
                | {"bulk": bulk, "box": choice.box}
                for choice, image in zip(choices, images, strict=True)
            ]
            return self._log.record(entries, step or uuid.uuid4().hex * (len(entries) > 1))

    def same_tag_now(self, tag: str, shown_at: datetime | None = None) -> str:
        """Today's name of a tag that the owner saw earlier, on a page or in a sheet.

        A tag that has since been merged into another is refused: no puppy does not mean no dog.
        """
        with self._log.lock:
            vocabulary, log_state = self._review.current().vocabulary, self._review.log_state
            name, merge = tag, None
            if shown_at:
                name = log_state.name_now(tag, shown_at)
                merge = merged_away(tag, log_state.renames_of(tag, shown_at))
            if not merge and tag_key(vocabulary.spelt(name) or name) != tag_key(name):  # An earlier name.
                merge = merged_away(name, log_state.renames_of(name, BEFORE_ALL))
        if merge:
            raise InputError(
                f"{tag!r} has been merged into {merge.to!r} since it was shown. "
                f"Decide on {merge.to!r} itself, or undo the merge."
            )
        return name

    def check_tag(self, tag: str, action: OwnersAction) -> None:
        """Raise what `decide` would raise for this tag."""
        with self._log.lock:
            self._name(self._review.current(), tag, action)

    def ask(self, checks: Sequence[Check], tags: Sequence[str]) -> None:
        """Note how the checks were drawn, so that their answers can be weighed whenever they come."""
        entries = image_fields(self._catalog, [check.image_id for check in checks])
        for entry, check in zip(entries, checks, strict=True):
            entry.update(action="ask", tag=tags[check.tag_id])
            entry.update(chance=check.inclusion_probability, rank=check.rank)
        self._log.record(entries)

    def end_checks(self) -> None:
        """Take back the checks that wait. Their order is random, so the answers stay a fair sample."""
        with self._log.lock:
            label_table, log_state = self._review.current(), self._review.log_state
            waiting = label_table.waiting_checks
            asks = [
                entry
                for check, sha256 in zip(
                    waiting, self._catalog.sha256s([one.image_id for one in waiting]), strict=True
                )
                for entry in log_state.lineage_of[sha256].entries
                if entry.action == "ask" and label_table.find(log_state.name_in(entry)) == check.tag_id
            ]
            self._log.record([{"action": "undo", "undoes": entry.its_step} for entry in asks])

    def define(self, tag: str, description: str) -> list[Decision]:
        """Make a tag that no image need have, or say what it looks like."""
        with self._log.lock:
            return self.edit_words({self._review.current().vocabulary.spelt(tag) or tag: description}, ())

    def edit_words(self, defined: Mapping[str, str], deleted: Sequence[str]) -> list[Decision]:
        """Define some tags with their descriptions, and delete others, as one step."""
        with self._log.lock:
            label_table, entries = self._review.current(), []
            were_deleted = label_table.vocabulary.thesaurus.deleted
            for tag, written in defined.items():
                if len(description := " ".join(written.split())) > MAX_DESCRIPTION_LETTERS:
                    raise InputError(
                        f"The description is past the limit of {MAX_DESCRIPTION_LETTERS:,} characters."
                    )
                name = were_deleted.get(tag_key(tag)) or self._name(label_table, tag, "accept")
                if tag_key(name) != tag_key(tag):
                    raise InputError(f"{tag!r} is another name for {name!r}. Use that, or a different one.")
                if tag_key(tag) in were_deleted:
                    description = description or self._review.log_state.descriptions.get(name, "")
                if label_table.descriptions.get(name) != description:
                    entries.append({"action": "define", "tag": name, "description": description})
            tag_ids = set(map(label_table.tag_id, map(self.same_tag_now, deleted))).difference(
                map(label_table.find, defined)
            )
            if tag_ids.issuperset(label_table.tag_ids()) and not defined:
                raise InputError("At least one tag must stay.")
            entries += [{"action": "delete", "tag": label_table.tags[tag_id]} for tag_id in sorted(tag_ids)]
            return self._log.record(entries, uuid.uuid4().hex * (len(entries) > 1))

    def rename(self, tag: str, new_name: str) -> list[Decision]:
        """Where another tag has the new name, the two become one."""
        with self._log.lock:
            label_table = self._review.current()
            tag_id, other = label_table.tag_id(tag), label_table.find(new_name)
            merges, name = other not in (None, tag_id), well_formed(new_name)
            taken = self._name(label_table, new_name, "accept")
            if other != tag_id and tag_key(taken) != tag_key(name):
                raise InputError(
                    f"{name!r} is another name for {taken!r}. Use that, or choose a different one."
                )
            if name == label_table.tags[tag_id]:
                return []
            entry = {"action": "rename", "tag": label_table.tags[tag_id], "to": taken if merges else name}
            return self._log.record([entry | {"merges": merges}])

    def undo(self, step: str | None = None) -> dict[str, Any]:
        """Take back a step, or else the latest, and describe it. Decisions that came after it stay."""
        with self._log.lock:
            log_state = self._review.log_state
            entries = log_state.steps.get(step) if step else next(log_state.undoable_steps(), None)
            if not entries or entries[0].undoes:
                raise InputError(
                    f"The log has no step {step} to undo." if step else "There is nothing to undo."
                )
            first = entries[0]
            if first.its_step not in log_state.undone:
                entry: dict[str, Any] = {"action": "undo"}
                if first.action == "rename" and not first.merges:
                    self._check_name_is_kept(first)
                    entry = {"action": "rename", "tag": first.to, "to": first.tag}
                self._log.record([entry | {"undoes": first.its_step}])
            return describe_step(entries)

    def steps(self, n_steps: int) -> list[dict[str, Any]]:
        """The latest steps that can be undone, newest first."""
        with self._log.lock:
            return list(map(describe_step, islice(self._review.log_state.undoable_steps(), n_steps)))

    def steps_with(self, words: str) -> Iterator[list[Decision]]:
        """The steps that can be undone and whose description, tags or paths have some words, newest first."""
        with self._log.lock:
            steps, wanted = list(self._review.log_state.undoable_steps()), words.casefold().split()
        for entries in steps:
            texts = (
                [describe_step(entries)["summary"], *(f"{one.tag} {one.path}" for one in entries)]
                if wanted
                else []
            )
            if all(map(" ".join(texts).casefold().__contains__, wanted)):
                yield entries

    def _check_name_is_kept(self, rename: Decision) -> None:
        log_state = self._review.log_state
        for later in log_state.renames:
            is_about_it = tag_key(rename.to) in (tag_key(later.tag), tag_key(later.to))
            is_in_force = not later.undoes and later.its_step not in log_state.undone
            if later.time > rename.time and is_about_it and is_in_force:
                raise InputError(f"First undo the later step: {describe_step([later])['summary']}")

    def _name(self, label_table: LabelTable, tag: str, action: OwnersAction) -> str:
        """Check a tag, and spell it as the log is to have it."""
        if action == "clear" or label_table.find(tag) is not None:
            return label_table.tags[label_table.tag_id(tag)]
        if (name := label_table.vocabulary.spelt(well_formed(tag))) is None:
            if tag_key(tag) in label_table.vocabulary.thesaurus.deleted:
                raise InputError(f"{tag!r} was deleted. Bring it back on the page Tags, or undo that step.")
            raise InputError(f"{tag!r} is among the setting `exclude_tags`.")
        if action == "accept" and (namesakes := label_table.vocabulary.ending_in(name)):
            raise InputError(f"{name!r} may mean {' or '.join(map(repr, namesakes))}. Say which.")
        return name


def _with_checked_box(choice: Choice) -> Choice:
    if choice.action != "accept":
        raise InputError("Only `accept` takes a box.")
    return choice._replace(box=checked_box(choice.box))


def checked_box(sides: object) -> Box:
    try:
        return _BOX.validate_python(sides)
    except ValidationError:
        raise InputError(
            "A box is x0, y0, x1 and y1 as fractions of the upright image, with x0 below x1 and y0 below y1. "
            f"{sides!r} is not."
        ) from None


def image_fields(catalog: Catalog, ids: Sequence[int]) -> list[dict[str, Any]]:
    """Give the fields by which an entry of the log names each image."""
    columns = catalog.sha256s(ids), catalog.first_paths(ids), catalog.values("images", "tagged", ids)
    return [
        {"content": sha256, "path": path, "untagged": not is_tagged}
        for sha256, path, [is_tagged] in zip(*columns, strict=True)
    ]


def well_formed(tag: str) -> str:
    """A new tag must be able to go into a sidecar, and to come back from it as the owner's."""
    name = unicodedata.normalize("NFC", " ".join(tag.split()))
    if not name or len(name) > MAX_TAG_LETTERS:
        raise InputError(f"A tag needs a name of 1 to {MAX_TAG_LETTERS} characters.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") or letter in "\ufffe\uffff" for letter in name):
        raise InputError(f"The tag {name!r} has a character that cannot be written.")
    if is_proposal(name):
        raise InputError(f"The tag {name!r} would pass for one of our proposals. Choose another name.")
    return name


def describe_step(entries: Sequence[Decision]) -> dict[str, Any]:
    first = entries[0]
    if first.action == "rename" and first.merges:
        summary = f"Merged {first.tag} into {first.to}"
    elif first.action == "rename":
        summary = f"Renamed {first.tag} to {first.to}"
    elif first.action == "delete" and not entries[1:]:
        summary = f"Deleted the tag {first.tag}"
    elif first.action in ON_TAGS and entries[1:]:
        n_deleted = sum(entry.action == "delete" for entry in entries)
        summary = (
            f"Edited the words: {len(entries) - n_deleted:,} added or described, and {n_deleted:,} deleted"
        )
    elif first.action == "define" and first.description:
        summary = f"Described {first.tag} as {first.description}"
    elif first.action == "define":
        summary = f"Made the tag {first.tag}"
    else:
        actions = dict.fromkeys(entry.action for entry in entries if entry.action in _PAST_TENSES)
        by_action = ([entry for entry in entries if entry.action == action] for action in actions)
        summary = ". ".join(map(_describe_action, by_action))
    return {
        "step": first.its_step,
        "time": first.time.isoformat(timespec="seconds"),
        "summary": f"{summary}.",
    }


def _describe_action(entries: Sequence[Decision]) -> str:
    tags, n_images = Counter(entry.tag for entry in entries), len({entry.content for entry in entries})
    named = ", ".join(tag for tag, _ in tags.most_common(_TAGS_NAMED))
    named += " and others" if len(tags) > _TAGS_NAMED else ""
    images = entries[0].path if n_images == 1 else f"{n_images:,} images"
    return _PAST_TENSES[entries[0].action].format(tags=named, images=images) + ", unseen" * entries[0].bulk
