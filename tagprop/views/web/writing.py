"""The JSON API's routes that record the owner's word, and that show what was recorded."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query

from tagprop.catalog.decisions.entries import Decision, OwnersAction
from tagprop.query import bulk
from tagprop.query.answers import Answers
from tagprop.query.review import matching
from tagprop.query.review.deciding import Choice
from tagprop.views.web import shapes
from tagprop.views.web.latest import Current
from tagprop.views.web.parameters import MAX_RESULTS, ImageInPath, Limit, Offset

router = APIRouter(prefix="/api")


@router.post("/checks")
def checks(answers: Current, count: Limit = 50) -> list[shapes.Check]:
    """Proposals whose answers set the probabilities. The same ones come back until they are decided."""
    return [shapes.Check(**check) for check in answers.checks(count)]


@router.get("/checks")
def checked(answers: Current) -> dict[str, Any]:
    """The precision that the answers show, and the `line` above which most proposals are right."""
    return answers.checked_precision()


@router.post("/checks/end")
def end_checks(answers: Current) -> None:
    """Take back the checks that wait for an answer."""
    answers.deciding.end_checks()


@router.get("/checks/accept")
def preview_above(
    answers: Current, min_precision: Annotated[float, Query(gt=0, le=1)]
) -> list[shapes.TagAboveLine]:
    """What a post here would accept and leave out: a count and a sample for each tag."""
    return [shapes.TagAboveLine(**tag) for tag in bulk.preview_above(answers, min_precision)]


@router.post("/checks/accept")
def accept_above(answers: Current, line: shapes.Line) -> shapes.BulkOutcome:
    """Accept the proposals that are at least this likely, as one step. Nothing is learnt from them.

    A tag that the owner's answers do not vouch for is left out, unless `tags` names it.
    """
    recorded, preview = bulk.accept_above(answers, line.min_precision, line.tags, step=line.step)
    tags = [shapes.TagAboveLine(**tag) for tag in preview]
    return shapes.BulkOutcome(step=line.step, recorded=len(recorded), states=[], tags=tags)


@router.get("/decisions")
def decisions(answers: Current, offset: Offset = 0, limit: Limit = MAX_RESULTS) -> list[Decision]:
    """The log, oldest first."""
    return answers.review.log_entries()[offset : offset + limit]


@router.post("/decisions")
def decide(
    answers: Current, choices: Annotated[list[shapes.Choice], Body(max_length=shapes.MAX_CHOICES)]
) -> list[Decision]:
    """Record all of the choices, or none. `clear` takes back a decision, and `reopen` takes back `done`."""
    ids = answers.images.ids_of([choice.image for choice in choices])
    return answers.deciding.decide(
        [
            Choice(image_id, choice.action, choice.tag, box=choice.box)
            for image_id, choice in zip(ids, choices, strict=True)
        ]
    )


@router.get("/steps")
def steps(answers: Current, limit: Limit = 20) -> list[dict[str, str]]:
    """The latest steps that can be undone, newest first."""
    return answers.deciding.steps(limit)


@router.post("/steps")
def take_step(answers: Current, step: shapes.Step) -> shapes.Outcome:
    """As `decisions`, but an image that is gone, or whose state is not the one `shown`, is left out.

    The same `step` may be sent again, and is recorded once. It is refused if a tag that was `shown` has since
    been merged into another.
    """
    ids = answers.catalog.ids_of([choice.image for choice in step.choices])
    choices = [
        Choice(ids[choice.image], choice.action, choice.tag, choice.shown, choice.box)
        for choice in step.choices
        if choice.image in ids
    ]
    recorded = answers.deciding.decide(choices, step.step, shown_at=step.shown_at)
    states = _states(answers, [(choice.image, choice.tag) for choice in step.choices], step.shown_at)
    return shapes.Outcome(step=step.step, recorded=len(recorded), states=states)


@router.post("/steps/{step}/undo")
def undo(answers: Current, step: str) -> shapes.Outcome:
    """What stood before the step stands again, also on an image that is gone. Later decisions stay."""
    answers.deciding.undo(step)
    entries = [entry for entry in answers.review.log_state.steps[step] if entry.content and not entry.bulk]
    pairs = [(entry.content, entry.tag or None) for entry in entries[: shapes.MAX_CHOICES]]
    states = _states(answers, pairs, entries[0].time if entries else None)
    return shapes.Outcome(step=step, recorded=0, states=states)


@router.post("/tags")
def define(answers: Current, definition: shapes.Definition) -> list[Decision]:
    """Make a tag, or say what it looks like."""
    return answers.deciding.define(definition.tag, definition.description)


@router.post("/words")
def edit_words(answers: Current, words: shapes.Words) -> list[Decision]:
    """Define some tags and delete others, as one step. To define a deleted tag brings it back."""
    return answers.deciding.edit_words(words.define, words.delete)


@router.post("/tags/rename")
def rename(answers: Current, change: shapes.Rename) -> list[Decision]:
    """Where another tag has the name `to`, the two become one."""
    return answers.deciding.rename(change.tag, change.to)


@router.get("/unmatched")
def unmatched(answers: Current, offset: Offset = 0, limit: Limit = MAX_RESULTS) -> list[dict[str, Any]]:
    """The images that have decisions, and are not in the collection."""
    return matching.unmatched(answers.review)[offset : offset + limit]


@router.post("/unmatched/{image}/attach")
def attach(answers: Current, image: ImageInPath, path: Annotated[str, Body(embed=True)]) -> list[Decision]:
    """Give such an image's decisions to the one at a path in the collection."""
    return matching.attach(answers.review, image, answers.images.id_at(path))


@router.post("/images/{image}/part")
def part(answers: Current, image: ImageInPath) -> int:
    """Part an image from those that it was taken for an edit of. Gives their number."""
    return matching.separate(answers.review, answers.images.id_of(image))


@router.post("/images/{image}/event")
def decide_event(answers: Current, image: ImageInPath, choice: shapes.EventChoice) -> shapes.Outcome:
    """Decide on a tag for all the images of this one's event, as one step."""
    recorded = answers.decide_events([answers.images.id_of(image)], choice.tag, choice.action)
    return shapes.Outcome(step=recorded[0].its_step, recorded=len(recorded), states=[])


def _states(
    answers: Answers, pairs: list[tuple[str, str | None]], named_at: datetime | None
) -> list[shapes.State]:
    """The state of each pair of an image and a tag, which had its name at the time `named_at`."""
    ids, label_table = answers.catalog.ids_of([sha256 for sha256, _ in pairs]), answers.review.current()
    log_state = answers.review.log_state
    names = {tag: log_state.name_now(tag, named_at) if tag and named_at else tag for _, tag in pairs}
    states: list[OwnersAction | None] = [
        label_table.state(ids[sha256], names[tag]) if sha256 in ids else None for sha256, tag in pairs
    ]
    return [
        shapes.State(image=sha256, tag=tag, state=state or "gone")
        for (sha256, tag), state in zip(pairs, states, strict=True)
    ]
