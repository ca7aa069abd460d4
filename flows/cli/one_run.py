"""A run from the command line, and what is printed of it."""

import os
from pathlib import Path
from typing import Any

from tagprop.settings import Settings
from tagprop.store.files.locations import Location

from .output import safe, show_json, show_measures


def run_and_show(
    config: Path | None, flags: dict[str, Any], as_json: bool = False, always_as_flow: bool = False
) -> None:
    from tagprop.jobs.pipeline import check_early
    from tagprop.store.history import RunRecord

    from ..starting import start_run
    from ..watching import watched_settings

    # Failures are shown once, by `main`. Prefect's server still gets the whole log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    try:
        with watched_settings(config, flags) as (settings, run_id):
            check_early(settings)
            version = start_run(settings, always_as_flow)
    except Exception as error:
        if as_json:
            (failed := RunRecord(id="", started="")).end_with(error)
            show_json(failed.model_dump(include={"outcome", "message"}))
        raise
    if as_json or not settings.quiet:
        _show(settings, version, run_id, as_json)


def _show(settings: Settings, version: int, run_id: str, as_json: bool) -> None:
    from tagprop.model.variants import PAPER_VARIANTS
    from tagprop.query.answers import Answers
    from tagprop.query.status.outcome import outcome_in_words
    from tagprop.query.status.summary import measures_of, scorer_of
    from tagprop.store import history
    from tagprop.store.artifacts.votes import ProposalTable
    from tagprop.store.root import Store
    from tagprop.store.snapshot import Snapshot

    store = Store(Location(settings.require_store()))
    snapshot = Snapshot(store, store.manifest(version))
    table = store.current_proposals if store.current_proposals.exists() else snapshot[ProposalTable].folder
    if as_json:
        record = history.find(store, run_id)
        locations = {"store": store.location, "proposals": table, "report": store.report_location}
        show_json(
            (record.model_dump() if record else {})
            | {"version": version, "measures": measures_of(snapshot)}
            | {name: str(location) for name, location in locations.items()}
        )
        return
    if (variant := snapshot.manifest.settings["variant"]) in PAPER_VARIANTS:
        show_measures({variant: measures_of(snapshot)})
    lines = {
        "Store": f"{store.location} (version {version})",
        "Proposals": table,
        "Report": store.report_location,
        "Distances": settings.distances,
        "Experiment": settings.experiment and Location(settings.experiment) / "index.html",
    }
    for name, location in lines.items():
        if location:
            print(f"{name + ':':12}{safe(location)}")
    print("", *outcome_in_words(scorer_of(Answers(snapshot, settings))), sep="\n")
