"""The pages of what the owner keeps: tags, the list of words, and decisions."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from tagprop.query.review import matching
from tagprop.query.review.deciding import describe_step
from tagprop.query.search.criteria import Criteria
from tagprop.query.status.tag_states import tag_states
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.tags.thesaurus import described
from tagprop.views.web.latest import Current
from tagprop.views.web.parameters import (
    MAX_RESULTS,
    Offset,
    Words,
)
from tagprop.views.web.routes.rendering import PAGE_SIZE, Rendering

STEPS_SHOWN, PICTURES_SHOWN = 50, 4

router = APIRouter(include_in_schema=False)


@router.get("/tags")
def tags(page: Rendering, answers: Current, containing: Words = "", offset: Offset = 0) -> HTMLResponse:
    states = [
        one for one in tag_states(page.scorer_with_current_table()) if tag_key(containing) in tag_key(one.tag)
    ]
    deleted = answers.review.current().vocabulary.thesaurus.deleted
    return page(
        "tags",
        tags=[
            (state, answers.hits([state.tag], Criteria(), slice(PICTURES_SHOWN), "likely")["results"])
            for state in states[offset : offset + PAGE_SIZE]
        ],
        deleted=[tag for key, tag in deleted.items() if tag_key(containing) in key],
        containing=containing,
        total=len(states),
        offset=offset,
        limit=PAGE_SIZE,
    )


@router.get("/words")
def words(page: Rendering, answers: Current) -> HTMLResponse:
    descriptions = described(answers.catalog.summary.listed, answers.review.current().descriptions)
    listed = {
        tag: descriptions.get(tag, "") for tag in sorted(answers.vocabulary(), key=tag_key) if " =" not in tag
    }
    return page("words", words=listed, reads_names=answers.texts.can_be_read)


@router.get("/decisions")
def decisions(page: Rendering, answers: Current, containing: Words = "", offset: Offset = 0) -> HTMLResponse:
    found, log, steps = list(answers.deciding.steps_with(containing)), answers.review.log, []
    for entries in found[offset : offset + STEPS_SHOWN]:
        ids = answers.catalog.ids_of([entry.content for entry in entries[:PICTURES_SHOWN] if entry.content])
        steps.append(describe_step(entries) | {"pictures": answers.images.named(list(ids.values()))})
    return page(
        "decisions",
        steps=steps,
        unmatched=matching.unmatched(answers.review),
        max_unmatched=MAX_RESULTS,
        log=log,
        unlearnt=log.n_owners - answers.catalog.summary.n_decisions,
        containing=containing,
        total=len(found),
        offset=offset,
        limit=STEPS_SHOWN,
    )
