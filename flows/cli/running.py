"""The commands that may start Prefect or Dask."""

import signal
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tagprop.errors import InputError
from tagprop.settings import Settings, locate
from tagprop.store.files.locations import Location

from . import options
from .one_run import run_and_show
from .output import show_json, show_measures, show_table, tell


def demo(
    store: Annotated[Path, Option(metavar="DIR", help="Where to put the store and the images.")] = Path(
        "demo"
    ),
    workers: options.Workers = None,
) -> None:
    """Run the whole flow on a small synthetic collection."""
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
    flags = {"images": images, "tags": table, "store": store, "workers": workers}
    run_and_show(None, flags | {"descriptors": None if published else "paper"}, always_as_flow=True)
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
            help="{descriptor_sets}, none, some of the paper's 15, or encoders' models, with commas. "
            "Default for a new store: fast where it is installed, else paper.",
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
    detail: Annotated[
        str | None,
        Option(metavar="LEVEL", help="low, normal or high. Normal finds regions, and high adds crops."),
    ] = None,
    faces: Annotated[
        str | None,
        Option(metavar="default|FOLDER", help="Find faces with these models. This is biometric data."),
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
    exports: Annotated[
        list[str] | None,
        Option(
            "--export", metavar="FILE|xmp", help="Then export to this table, or to sidecars. May be repeated."
        ),
    ] = None,
    as_json: options.Json = False,
    quiet: Annotated[bool | None, Option("--quiet", help="Print only warnings and errors.")] = None,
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
    facts: Annotated[
        bool | None,
        Option("--facts/--no-facts", help="Learn from dates, places, cameras, folders and captions too."),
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
    """Propose tags for the images: from those that have some, from your list, or from everyday words.

    The store remembers the source and the method, so later runs need only --store.
    """
    flags = {name: value for name, value in locals().items() if name not in ("config", "dry_run", "as_json")}
    flags |= {"vectors": _vector_flags(vectors), "exports": exports or None}
    if dry_run:
        _show_estimate(Settings.load(config, **flags), as_json)
    else:
        run_and_show(config, flags, as_json)


def _show_estimate(settings: Settings, as_json: bool) -> None:
    from tagprop.jobs.dry_run.estimate import estimate

    from ..progress import ConsoleObserver

    found = estimate(settings, ConsoleObserver(settings.quiet))
    sizes, seconds = found.sizes, found.seconds | {"in all": sum(found.seconds.values())}
    if as_json:
        memory = {
            "worker_bytes": found.worker_need,
            "driver_bytes": found.driver_bytes,
            "disk_bytes": found.disk_bytes,
        }
        counts = {"images": sizes.n_images, "new_images": found.new_images} | memory
        show_json({name: int(count) for name, count in counts.items()} | {"seconds": found.seconds})
        return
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
    from tagprop.model.variants import VARIANTS, paper_variants_and
    from tagprop.query.status.summary import measures_of
    from tagprop.store.snapshot import Snapshot

    settings = Settings.load(config, store=store, workers=workers, scheduler=scheduler)
    snapshot = Snapshot.published(settings.require_store())
    published = snapshot.manifest.settings["variant"]
    names = paper_variants_and(published) if variant == "all" else [VARIANTS[variant or published].name]
    if names == [published] and not queries:
        results = {published: measures_of(snapshot)}
    else:
        from tagprop.cluster.connection import connect
        from tagprop.jobs.experiments.comparison import compare_variants
        from tagprop.scoring.heads.registry import head_of

        from ..progress import ConsoleObserver

        worker_gb = max(head_of(name).usual_worker_gb for name in names)
        with ConsoleObserver() as observer, connect(settings, observer, worker_gb) as cluster:
            cluster.check_reach("the store", snapshot.store.location / "versions")
            results = compare_variants(cluster, snapshot, names, queries)
    (show_json if as_json else show_measures)(results)


def schedule(
    config: Annotated[Path, Option(metavar="FILE", help="A TOML file with `cron` and `store`.")],
) -> None:
    """Run on a schedule, as a Prefect deployment, until stopped."""
    from ..serving import serve

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # So that our Prefect server is stopped too.
    serve(config)
