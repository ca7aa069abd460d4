"""Searches with regions and without, on synthetic vectors of the length of `fast`'s.

A region is its image's vector plus noise, so this measures time alone. It takes 8 GB of disk. The model is
trained without the regions, and the time of reading a text is left out.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tagprop
from tagprop.features.regions import N_REGIONS
from tagprop.model.blending.names import unit
from tagprop.model.regions import packed
from tagprop.store.arrays import ragged
from tagprop.store.artifacts.descriptors import DescriptorsSummary
from tagprop.store.lock import Lock
from tagprop.store.manifest import REGIONS, Descriptor
from tagprop.store.segments import segment_vectors
from tagprop.store.snapshot import Snapshot

from . import mixed, nights, queries, runs
from .common import in_own_process

LENGTH, N_TAGGED, N_DISTINCT = 768, 1000, 2048


def measure(folder: Path, sizes: Sequence[int] = (500_000,)) -> dict[str, Any]:
    [n_images] = sizes
    store = runs.store_in(folder := folder / f"region-search-{n_images}")
    if not (store / "versions").exists():
        in_own_process(_write_collection, folder, n_images)
        runs.measured_run([*mixed.Collection(folder, LENGTH).flags, *nights.FLAGS], store)
    texts, sample = queries.corel_texts(LENGTH), mixed.draw(np.random.default_rng(1), 4096, LENGTH)[0]
    vocabulary = tagprop.StoredCollection(store).vocabulary
    subjects = queries.draw_subjects([word for word in texts if word in vocabulary], n_images)

    def timed() -> dict[str, float]:
        return queries.summary(*in_own_process(queries.timed_calls, store, "text", subjects, texts, sample))

    _publish(Snapshot.published(str(store)), [])
    without = timed()
    _publish_regions(Snapshot.published(str(store)))
    return {"without": without, "with": timed()}


def _write_collection(folder: Path, n_images: int) -> None:
    collection = mixed.Collection(folder, LENGTH)
    collection.add(n_images, N_TAGGED / n_images)
    collection.save()


def _publish_regions(snapshot: Snapshot) -> None:
    store, manifest, random = snapshot.store, snapshot.manifest, np.random.default_rng(0)
    kind = manifest.descriptors[0].changed(name=REGIONS, config_hash="regions", scale=None)
    shape, boxes = (N_REGIONS, LENGTH), np.tile([0, 0, 1, 1], (N_REGIONS, 1))
    rows = ragged(
        packed(unit(vector + unit(random.normal(size=shape))), boxes).tobytes()
        for vector in mixed.draw(random, N_DISTINCT, LENGTH)[0]
    )
    for segment in manifest.segments:
        stored = segment_vectors(store, segment, kind.config_hash)
        if stored.is_whole():
            continue
        starts = range(0, segment.rows, segment.block_rows)
        for number, start in enumerate(starts):
            output, n_rows = stored.output(number), min(segment.block_rows, segment.rows - start)
            values = random.choice(rows, n_rows, replace=False)
            stored.array(REGIONS).write_chunk(output, values, segment.chunking)
            output.finish()
        stored.seal(len(starts), DescriptorsSummary())
    _publish(snapshot, [kind])


def _publish(snapshot: Snapshot, items: list[Descriptor]) -> None:
    store, manifest = snapshot.store, snapshot.manifest
    with Lock(store.location) as lock:
        store.publish(manifest.changed(items=items), manifest.version, lock)
