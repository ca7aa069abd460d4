"""The stages in order, for use with Prefect or without."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from distributed import Client, span

from tagprop.cluster.observer import Observer
from tagprop.collection.survey import survey
from tagprop.errors import DamagedError
from tagprop.extraction import hugging_face as encoders
from tagprop.extraction.extractors import encoder_names, paper_names, vector_files
from tagprop.jobs.describe.codebooks import codebooks
from tagprop.jobs.describe.stage import describe
from tagprop.jobs.evaluate.stage import evaluate
from tagprop.jobs.experiments.experiment import experiment
from tagprop.jobs.experiments.matrices import distances
from tagprop.jobs.neighbours.stage import neighbours
from tagprop.jobs.predict import predict
from tagprop.jobs.publish.stage import publish
from tagprop.jobs.scan.stage import scan
from tagprop.jobs.state import Run, open_run, resolve
from tagprop.jobs.train import train
from tagprop.query.stored import StoredCollection
from tagprop.settings import Settings
from tagprop.store import upkeep
from tagprop.store.catalog import open_catalog

Stage = Callable[[Run], None]


def _timed(stage: Stage, state: Run) -> None:
    name, started = stage.__name__, time.perf_counter()
    state.cluster.observer.stage(name)
    with span(name):
        stage(state)
    state.record.seconds.setdefault(name, round(time.perf_counter() - started, 3))


STAGES: Mapping[str, Stage] = {
    stage.__name__: partial(_timed, stage)
    for stage in (scan, codebooks, describe, neighbours, train, predict, evaluate, publish)
}


def extra_stages(settings: Settings) -> dict[str, Stage]:
    """What the settings ask for once the version is published."""
    wanted = {distances: settings.distances, experiment: settings.experiment}
    return {stage.__name__: partial(_timed, stage) for stage, target in wanted.items() if target}


def check_early(given: Settings) -> None:
    """Find the usual mistakes before anything slow starts. Only a first run pays for a second listing."""
    settings, _, published = resolve(given)
    if published is None or published.settings != settings.remembered():
        survey(settings)
    paper_names(settings)
    vector_files(settings)
    if encoder_names(settings) and not settings.scheduler:
        encoders.require_extra()


def run_stages(state: Run, stages: Mapping[str, Stage] = STAGES) -> None:
    """Where a stage meets a damaged file, find all the damage and go through the stages again."""
    try:
        for stage in stages.values():
            stage(state)
    except DamagedError:
        faults = upkeep.verify(state.store, state.store.piece_names())
        state.warn(f"The store has missing or damaged files, which are being rebuilt: {len(faults)}.")
        open_catalog.cache_clear()
        state.start_again()
        for stage in stages.values():
            stage(state)


def run(settings: Settings, client: Client | None = None) -> StoredCollection:
    """Run every stage without Prefect, on the client's cluster or on the one that the settings describe."""
    with open_run(settings, Observer(), client) as state:
        run_stages(state)
        for stage in extra_stages(settings).values():
            stage(state)
    return StoredCollection(settings.require_store(), settings)
