"""The pages of the whole job: the home's summary, running, exporting, and the overview."""

from collections import Counter
from contextlib import suppress
from itertools import islice

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from tagprop.query import browsing
from tagprop.query.search.criteria import Criteria
from tagprop.query.status.advice import reasons_to_run
from tagprop.query.status.outcome import outcome_of
from tagprop.query.status.tag_states import tag_states
from tagprop.store import history
from tagprop.store.manifest import FACES, REGIONS
from tagprop.views import report
from tagprop.views.web.latest import Current, NoResultsYet
from tagprop.views.web.routes.rendering import Rendering, render

TAGS_SHOWN, ROWS_SHOWN, RUNS_SHOWN = 8, 12, 50

router = APIRouter(include_in_schema=False)


@router.get("/summary")
def summary(page: Rendering, answers: Current) -> HTMLResponse:
    """The home page fetches this, so that its photos need not wait for the counts."""
    outcome, covers = outcome_of(page.scorer_with_current_table()), list[browsing.Album]()
    counts = Counter(
        dict(zip(answers.catalog.vocabulary, answers.catalog.example_counts.tolist(), strict=True))
    )
    counts.update({tag: n_proposed for tag, (n_proposed, _) in outcome.by_tag.items()})
    in_use = set(answers.vocabulary())
    for tag in islice((tag for tag, _ in counts.most_common() if tag in in_use), TAGS_SHOWN):
        found = answers.find([tag], Criteria(), TAGS_SHOWN, "likely")
        unused = [
            image for image in answers.catalog.sha256s(found.ids) if all(image != one.cover for one in covers)
        ]
        covers += [browsing.Album(tag, "", found.total, image, {"tag": tag}) for image in unused[:1]]
    return page(
        "summary", outcome=outcome, covers=covers, reasons=reasons_to_run(answers), catalog=answers.catalog
    )


@router.get("/progress")
def progress(request: Request) -> HTMLResponse:
    """Every page asks for this while a command works."""
    work, version = request.app.state.commands.latest(), None
    with suppress(NoResultsYet):
        version = request.app.state.latest.refresh().snapshot.manifest.version
    return render("progress", work=work, version=version)


@router.get("/run")
def run(page: Rendering, answers: Current) -> HTMLResponse:
    manifest = answers.snapshot.manifest
    return page(
        "run", manifest=manifest, reasons=reasons_to_run(answers), has_regions=bool(manifest.item(REGIONS))
    )


@router.get("/export")
def export(page: Rendering, answers: Current) -> HTMLResponse:
    manifest, tables = answers.snapshot.manifest, answers.proposals(None, False, None)
    return page(
        "export",
        outcome=outcome_of(page.scorer_with_current_table()),
        rows=[row for table in islice(tables, 1) for row in table.slice(0, ROWS_SHOWN).to_pylist()],
        settings=manifest.settings,
        chosen_tool=page.request.app.state.commands.tool or manifest.settings["photo_tool"],
        has_boxes=bool(manifest.item_hashes(REGIONS, FACES)),
    )


@router.get("/overview")
def overview(page: Rendering, answers: Current) -> HTMLResponse:
    snapshot, runs = answers.snapshot, history.past_runs(answers.snapshot.store, RUNS_SHOWN)
    links, scorer = next((run.links for run in runs[::-1] if run.links), {}), page.scorer_with_current_table()
    return page(
        "overview",
        **report.overview_of(snapshot),
        checks=answers.checked_precision(),
        statement=scorer.statement(),
        tags=tag_states(scorer),
        runs=runs[::-1],
        links={name: url for name, url in links.items() if url.startswith(("http://", "https://"))},
    )
