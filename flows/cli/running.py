"""The commands that may start Prefect or Dask."""

import os
import signal
import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tagprop.errors import InputError

from . import options
from .output import safe, show_json, show_measures, show_quality, show_table, tell

if TYPE_CHECKING:
    from tagprop.settings import Settings


def demo(
    store: Annotated[Path, Option(metavar="DIR", help="Where to put the store and the images.")] = Path(
        "demo"
    ),
    workers: options.Workers = None,
) -> None:
    """Run the whole flow on a small synthetic collection."""
    from tagprop.settings import Settings, locate
    from tagprop.store.locations import Location
    from tagprop.store.root import Store
    from tagprop.synthetic import write_collection

    folder = Path(locate(store), "synthetic")
    published = Store(Location(locate(store))).latest()
    if store.is_file() or (
        published and Path(published.settings["images"] or "/").parent.name != folder.name
    ):
        raise InputError(f"{store} holds something else. Give the demo a folder of its own with --store.")
    tell(f"This demo is synthetic: its images are drawn by a program, into {folder}.")
    images, table = write_collection(folder)
    _run_flow(Settings.load(images=images, tags=table, store=store, workers=workers))
    print(
        f"These measures are of synthetic images, and say nothing of photographs. Next, try:\n"
        f"  tagprop search boat sunset --store {store}"
    )


def run(
    images: options.Images = None,
    store: options.Store = None,
    tags: options.Tags = None,
    vocabulary: options.Vocabulary = None,
    descriptors: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="{descriptor_sets}, none, some of the paper's 15, or encoders' models, with commas.",
        ),
    ] = None,
    vectors: Annotated[
        list[str] | None,
        Option(
            metavar="FILE:DISTANCE", help="Your own vectors, and l1, l2, chi2 or cosine. May be repeated."
        ),
    ] = None,
    variant: Annotated[
        str | None,
        Option(metavar="NAME", help="One of {variants}."),
    ] = None,
    neighbours: Annotated[
        int | None, Option(metavar="K", help="Neighbours of each image. Default: 200.")
    ] = None,
    search: Annotated[str | None, Option(metavar="KIND", help="auto, exact or approximate.")] = None,
    workers: options.Workers = None,
    memory: Annotated[
        float | None, Option(metavar="GB", help="Memory of each worker. Default: its share.")
    ] = None,
    scheduler: options.Scheduler = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Estimate time, memory and disk, and change nothing.")
    ] = False,
    config: options.Config = None,
    path_column: options.PathColumn = None,
    tags_column: options.TagsColumn = None,
    tag_separator: options.TagSeparator = None,
    encoding: options.Encoding = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    min_count: options.MinCount = None,
    folder_tags: options.FolderTags = None,
    learn_ancestors: options.LearnAncestors = None,
    hierarchy_separator: options.HierarchySeparator = None,
    photo_tool: options.PhotoTool = None,
    colour_profiles: Annotated[
        bool | None,
        Option(
            "--colour-profiles/--no-colour-profiles", help="Apply them. A change describes every image again."
        ),
    ] = None,
    completeness: Annotated[
        str | None,
        Option(metavar="KIND", help="Whether a tagged image has all its tags: auto, complete or partial."),
    ] = None,
    refit: Annotated[bool | None, Option("--refit", help="Fit the codebooks and scales again.")] = None,
    allow_loss: Annotated[
        bool | None, Option("--allow-loss", help="Confirm that many images or tags are gone.")
    ] = None,
    allow_worse: Annotated[
        bool | None, Option("--allow-worse", help="Publish a model that measures worse.")
    ] = None,
    retry_skipped: Annotated[
        bool | None, Option("--retry-skipped", help="Try the skipped files again, changed or not.")
    ] = None,
    performance_report: Annotated[
        str | None, Option(metavar="FILE", help="Save Dask's performance report.")
    ] = None,
    distances: Annotated[
        str | None, Option(metavar="ZARR", help="Also write the full distance matrices.")
    ] = None,
    experiment: Annotated[
        str | None, Option(metavar="DIR", help="Also sweep the variants and K into this folder.")
    ] = None,
) -> None:
    """Learn from the tagged images or a list of words, and propose tags for the rest.

    The store remembers the source and the method, so later runs need only --store.
    """
    flags = {**locals(), "vectors": _vector_flags(vectors), "dry_run": None}
    from tagprop.settings import Settings

    (_show_estimate if dry_run else _run_flow)(Settings.load(**flags))


def _show_estimate(settings: "Settings") -> None:
    from tagprop.jobs.planning.estimate import estimate

    found = estimate(settings)
    sizes, seconds = found.sizes, found.seconds | {"in all": sum(found.seconds.values())}
    print(
        f"{sizes.n_images:,} images, {found.new_images:,} of them to describe, with about "
        f"{sizes.n_references:,} for training and {sizes.n_tags:,} tags.\n"
        f"Search is {'approximate' if found.is_approximate else 'exact'}, "
        f"on {found.threads} cores like this machine's.\n"
    )
    show_table(
        ["Stage", "Time"], [[stage, timedelta(seconds=round(taken))] for stage, taken in seconds.items()]
    )
    print(
        f"\nMemory: up to {found.worker_need / 1e9:.1f} GB of each worker's "
        f"{found.worker_budget / 1e9:.1f} GB, "
        f"and {found.driver_bytes / 1e9:.1f} GB for the driver.\n"
        f"Disk: up to {found.disk_bytes / 1e9:.2f} GB.\n"
        "This is an estimate from a sample. Nothing was changed."
    )


def _vector_flags(flags: list[str] | None) -> dict[str, Any] | None:
    if not flags or flags == ["none"]:
        return {} if flags else None
    named = {}
    for flag in flags:
        file, _, distance = flag.rpartition(":")
        name = (
            "".join(
                letter if letter.isascii() and letter.isalnum() else "-" for letter in Path(file).stem
            ).strip("-")
            or "vectors"
        )
        if not file or not distance.isalnum() or name in named:
            raise InputError(
                f"--vectors {flag}: give a file and its distance, as in clip.npy:cosine, and each name once."
            )
        named[name] = {"file": file, "distance": distance}
    return named


def _up_to_date_version(settings: "Settings") -> int:
    """A server of the user's sees every run. A temporary one is not started only to find no change."""
    from tagprop.jobs.unchanged import confirm_unchanged

    from ..progress import ConsoleObserver
    from ..starting import has_server, head_start

    if not has_server() and (published := confirm_unchanged(settings, ConsoleObserver())):
        tell("Nothing has changed.")
        return published.version
    tell("Starting Prefect and Dask.")
    from ..tagging import reproduce, tag_collection

    with head_start(settings):
        if settings.experiment:
            return reproduce(settings.experiment, settings=settings.as_flags())
        return tag_collection(settings=settings.as_flags())


def _run_flow(settings: "Settings") -> None:
    from tagprop.jobs.pipeline import check_early
    from tagprop.query.answers import Answers
    from tagprop.query.status import status_of
    from tagprop.store.artifacts.votes import ProposalTable
    from tagprop.store.locations import Location
    from tagprop.store.root import Store
    from tagprop.store.snapshot import Snapshot

    check_early(settings)
    # Failures are shown once, by `main`. Prefect's server still gets the whole log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    store, version = Store(Location(settings.require_store())), _up_to_date_version(settings)
    snapshot = Snapshot(store, store.manifest(version))
    show_quality(status_of(Answers(snapshot, settings)))
    locations = {
        "Store": f"{store.location} (version {version})",
        "Proposals": snapshot[ProposalTable].folder,
        "Report": store.report_location,
        "Distances": settings.distances,
        "Experiment": settings.experiment and Location(settings.experiment) / "index.html",
    }
    for name, location in locations.items():
        if location:
            print(f"{name + ':':12}{safe(location)}")


def evaluate(
    store: options.Store = None,
    variant: Annotated[str | None, Option(metavar="NAME|all", help="Default: the published one.")] = None,
    queries: Annotated[bool, Option("--queries", help="Also measure retrieval by several tags.")] = False,
    as_json: options.Json = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
) -> None:
    """Measure the published model, or other variants on the same descriptors. Nothing is published."""
    from tagprop.model.variants import VARIANTS, all_beside
    from tagprop.query.status import measures_of
    from tagprop.settings import Settings
    from tagprop.store.snapshot import Snapshot

    settings = Settings.load(config, store=store, workers=workers, scheduler=scheduler)
    snapshot = Snapshot.published(settings.require_store())
    published = snapshot.manifest.settings["variant"]
    names = all_beside(published) if variant == "all" else [VARIANTS[variant or published].name]
    if names == [published] and not queries:
        results = {published: measures_of(snapshot)}
    else:
        from tagprop.cluster.connection import check_reach, connect
        from tagprop.heads.registry import head_of
        from tagprop.jobs.experiments.comparison import compare_variants

        from ..progress import ConsoleObserver

        worker_gb = max(head_of(name).usual_worker_gb for name in names)
        with ConsoleObserver() as observer, connect(settings, observer, worker_gb) as cluster:
            check_reach(cluster, "the store", snapshot.store.location / "versions")
            results = compare_variants(cluster, snapshot, names, queries)
    (show_json if as_json else show_measures)(results)


def schedule(
    config: Annotated[Path, Option(metavar="FILE", help="A TOML file with `cron` and `store`.")],
) -> None:
    """Run on a schedule, as a Prefect deployment, until stopped."""
    from ..serving import serve

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # So that our Prefect server is stopped too.
    serve(config)
