"""An image may have further items, such as regions, beside the item that is the whole picture."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

import tagprop
from cloud import Cloud
from helpers import assert_same_scores, scores
from tagprop.jobs.index.building import file_segments
from tagprop.store import records, upkeep
from tagprop.store.artifacts.descriptors import ITEM_SCHEMA, DescriptorsSummary
from tagprop.store.manifest import FORMAT
from tagprop.store.segments import create_segment, segment_items, segment_vectors
from tagprop.store.snapshot import Snapshot

HALVES = [[0, 0, 0.5, 1], [0.5, 0, 1, 1]]


def add_halves(cluster, store_folder, paths):
    """Give each image two regions. They have their image's own vectors, so no search could miss them."""
    snapshot = Snapshot.published(str(store_folder))
    store, manifest = snapshot.store, snapshot.manifest
    image_ids = np.repeat(sorted(snapshot.catalog.ids_at(paths).values()), 2).astype(np.int32)
    columns = {
        "id": manifest.next_id + np.arange(len(image_ids)),
        "image_id": image_ids,
        "content": snapshot.catalog.sha256s(image_ids),
        "kind": ["region"] * len(image_ids),
        "box": HALVES * len(paths),
        "time": [None] * len(image_ids),
    }
    segment = create_segment(store, lambda: [pa.table(columns, schema=ITEM_SCHEMA)], 512)
    for descriptor, vectors in zip(
        manifest.descriptors, snapshot.descriptors().read_all(image_ids[::2]), strict=True
    ):
        stored = segment_vectors(store, segment, descriptor.config_hash)
        output = stored.output(0)
        stored.array(descriptor.name).write_chunk(output, vectors.repeat(2, 0), segment.chunking)
        output.finish([])
        stored.seal(1, DescriptorsSummary())
    manifest = manifest.changed(
        version=manifest.version + 1,
        segments=[*manifest.segments, segment],
        next_id=manifest.next_id + segment.rows,
    )
    file_segments(cluster, Snapshot(store, manifest), [segment])
    data = records.encode(manifest.model_dump(), format=FORMAT)
    assert store.version_location(manifest.version).claim("manifest.json", data)


def regions_in(store_folder):
    """The boxes of the regions, by their image's path."""
    snapshot, found = Snapshot.published(str(store_folder)), {}
    for segment in snapshot.manifest.segments:
        for item in pa.concat_tables(segment_items(snapshot.store, segment).batches()).to_pylist():
            if item["kind"] == "region":
                [paths] = snapshot.catalog.paths([item["image_id"]])
                found.setdefault(paths[0] if paths else "deleted", []).append(item["box"])
    return found


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_regions_change_no_result_and_last_as_long_as_their_image(tmp_path, client, search):
    cloud = Cloud(tmp_path, client, 330)
    cloud.run(list(range(300)), search=search)
    plain, with_regions = cloud.store, shutil.copytree(cloud.store, tmp_path / "with-regions")
    add_halves(client, with_regions, ["1", "2", "9", "19"])

    later_rows = [row for row in range(330) if row not in (2, 19)]
    for store in (plain, with_regions):
        record = cloud.run(later_rows, search=search, store=store).status()["last_run"]
        assert record["described"] == 30 and not record["warnings"]
    assert regions_in(with_regions) == {"1": HALVES, "9": HALVES}
    assert_same_scores(scores(with_regions), scores(plain))
    similar = [tagprop.StoredCollection(store).similar("9", 10) for store in (plain, with_regions)]
    assert similar[0] == similar[1]
    snapshot = Snapshot.published(str(with_regions))
    assert not upkeep.verify(snapshot.store, snapshot.artifacts())
