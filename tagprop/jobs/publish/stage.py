"""The publish stage: the new version, the run's report, and the clearing up."""

import time
from contextlib import suppress

from tagprop.cluster.trail import Unavailable, read_image_file
from tagprop.collection.images import Undecodable, thumbnail
from tagprop.jobs import guards
from tagprop.jobs.state import Run
from tagprop.store import history, upkeep
from tagprop.store.locations import Location
from tagprop.store.pieces import Part
from tagprop.views import report

_THUMBNAIL_SIDE = 192


def publish(run: Run) -> None:
    started = time.perf_counter()
    if not run.record.version:  # Else this is a retry, and only the clearing up is left.
        guards.check_quality(run)
        _make_thumbnails(run)
        if run.previous and run.previous.manifest.content() == run.draft.content():
            run.draft, run.record.outcome = run.previous.manifest, "unchanged"
        else:
            run.draft, run.record.outcome = (
                run.store.publish(run.draft, run.draft.parent, run.lock),
                "published",
            )
        run.record.version = run.draft.version
    upkeep.remove_unused(run.store, run.settings.keep_versions, run.settings.grace_hours, run.lock)
    run.store.draft_location.remove()
    run.store.scratch.remove()
    run.record.seconds["publish"] = round(time.perf_counter() - started, 3)
    page = report.render(run.snapshot, run.record).encode()
    history.report_location(run.store, run.record).write(page)
    run.store.report_location.write(page)
    history.save(run.store, run.record)
    history.trim(run.store)


def _make_thumbnails(run: Run) -> None:
    """They are kept in the store, so that an unchanged run opens no image."""
    if not run.settings.images:
        return
    catalog = run.snapshot.catalog
    rows = report.example_rows(catalog)
    paths = catalog.paths(catalog.ids[rows])
    examples = {
        content: Location(run.settings.images) / paths[catalog.ids[row]][0]
        for row, content in zip(rows, catalog.sha256s(rows), strict=True)
    }
    piece = run.store.piece_for("thumbnails", list(examples))
    if not piece.is_whole():
        earlier = run.previous.thumbnails() if run.previous and run.previous.is_whole("thumbnails") else {}
        [made] = run.cluster.fill(
            "publish-thumbnails", piece, 1, lambda part: _shrink(examples, earlier, part)
        )
        piece.seal(1, made)
    run.draft.thumbnails = piece.name


def _shrink(examples: dict[str, Location], earlier: dict[str, bytes], part: Part) -> list[str]:
    made = []
    for content, location in examples.items():
        with suppress(Unavailable, Undecodable):
            part.write(
                f"{content}.jpg",
                earlier.get(content)
                or thumbnail(read_image_file(location, content), _THUMBNAIL_SIDE, location.name),
            )
            made.append(content)
    return made
