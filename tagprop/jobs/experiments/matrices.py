"""The full distance matrices of a small collection, in Zarr."""

from functools import partial

import numpy as np
import zarr

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.jobs.context import Context
from tagprop.store.arrays import Chunking
from tagprop.store.artifact_folder import parquet_of
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.store.snapshot import Snapshot

MAX_BYTES = 8 * 10**9
_MAX_BLOCK_ROWS = 1024
_OUR_ATTRIBUTE = "tagprop_distances"


def check_request(target: Location, n_images: int, n_descriptors: int) -> None:
    size = 4 * n_images**2 * n_descriptors
    if size > MAX_BYTES:
        raise InputError(
            f"The full distances of {n_images:,} images under {n_descriptors} descriptors take "
            f"{size / 1e9:,.1f} GB, "
            f"past the limit of {MAX_BYTES / 1e9:g} GB. The neighbourhoods hold the distances "
            "that the model uses."
        )
    marker = target / "zarr.json"
    if target.names() and not (marker.exists() and _OUR_ATTRIBUTE.encode() in marker.read()):
        raise InputError(f"{target} holds something other than distances, and is left as it is.")


def distances(context: Context, manifest: Manifest) -> Manifest:
    snapshot, target = context.open(manifest), Location(context.settings.distances or "")
    descriptors, ids = snapshot.manifest.descriptors, snapshot.catalog.ids_in(IdRange())
    check_request(target, len(ids), len(descriptors))
    chunking = Chunking.of(len(ids), 0, _MAX_BLOCK_ROWS)
    group = zarr.create_group(
        target.url, overwrite=True, attributes={_OUR_ATTRIBUTE: snapshot.manifest.version}
    )
    try:
        for descriptor in descriptors:
            # A chunk that goes missing then reads as NaN, and not as a distance of 0.
            group.create_array(
                descriptor.name,
                shape=(len(ids), len(ids)),
                chunks=(chunking.block_rows, len(ids)),
                dtype="float32",
                fill_value=np.nan,
                attributes={"distance": descriptor.distance, "scale": descriptor.scale},
            )
        tasks = [
            (position, chunking.row_range(block))
            for position in range(len(descriptors))
            for block in range(len(chunking))
        ]
        context.cluster.map("distances", partial(_write_rows, snapshot, target), tasks)
    except BaseException:
        target.remove()
        raise
    rows = snapshot.catalog.tables.sql("SELECT path, test FROM images ORDER BY id")
    (target / "rows.parquet").write(parquet_of(rows))
    return manifest


def _write_rows(snapshot: Snapshot, target: Location, task: tuple[int, slice]) -> None:
    (position, rows), reader, ids = task, snapshot.descriptors(), snapshot.catalog.ids_in(IdRange())
    metric = reader.metrics[position]
    queries = metric.prepare(reader.read(ids[rows], position))
    blocks: list[Array] = [
        metric.between(queries, metric.prepare(block.read(position))) for block in reader.references(ids)
    ]
    zarr.open_array((target / reader.descriptors[position].name).url, mode="r+")[rows] = np.hstack(blocks)
