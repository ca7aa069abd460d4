"""Whether a changed file is an edit of the picture that lay there, by its descriptors and its miniature."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, product

import numpy as np

from tagprop.catalog.decisions.following import Edit
from tagprop.catalog.engine import Engine
from tagprop.catalog.segment_tables import find_ids, load_segments
from tagprop.cluster.trail import Trail
from tagprop.compiled import Array
from tagprop.features.choice import vector_files
from tagprop.features.config_hashes import FUNCTION, MINIATURES, VECTORS, function_config_hash
from tagprop.features.describing import describe_files
from tagprop.features.extractors import extractors
from tagprop.features.miniatures import miniatures_of
from tagprop.jobs.context import Context
from tagprop.neighbours.duplicates import is_edit
from tagprop.neighbours.miniatures import FOR_TAGS, is_same_picture
from tagprop.scoring.similarity.images import ImageSimilarity
from tagprop.settings import Function
from tagprop.sources.files import read_image_file
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.store.catalog.files import File
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Descriptor
from tagprop.store.segments import segment_vectors
from tagprop.store.snapshot import Snapshot

_EDITS_PER_TASK, _OTHER_IMAGES = 64, 256

# Each edit's old id, its file, and any ready-made vectors by name.
_Batch = list[tuple[int, File, dict[str, Array]]]


def judge(context: Context, engine: Engine, edits: Sequence[Edit]) -> list[tuple[Edit, bool | None]]:
    """Whether each edit shows the old picture: None if unreadable, False if the old vectors are gone."""
    if not edits or not (last := context.last_seen()):
        return [(edit, False) for edit in edits]
    supplied = _supplied(context, engine, edits)
    usable = [
        descriptor for descriptor in last.manifest.descriptors if _can_be_made(context, descriptor, supplied)
    ]
    previous = last.changed(descriptors=usable, items=[])
    ids = _ids_of(context, engine, previous, {edit.old for edit in edits}) if usable else {}
    known = [position for position, edit in enumerate(edits) if edit.old in ids]
    work = [
        (
            ids[edits[position].old],
            edits[position].file,
            {name: rows[position] for name, rows in supplied.items()},
        )
        for position in known
    ]
    batches = list(in_batches(work, _EDITS_PER_TASK))
    other_ids = previous.catalog.sample("true", _OTHER_IMAGES)
    task = partial(_judge_batch, previous, other_ids, context.images_folder, context.settings.functions)
    found = context.cluster.map_files("scan-edits", task, batches, context.store.scratch)
    is_same = dict(zip(known, chain.from_iterable(found), strict=True))
    return [(edit, is_same.get(position, False)) for position, edit in enumerate(edits)]


def _supplied(context: Context, engine: Engine, edits: Sequence[Edit]) -> dict[str, Array]:
    engine.put_texts("edited", "content", (edit.file.sha256 for edit in edits))
    supplied = {}
    for position, (name, vectors) in enumerate(vector_files(context.settings).items()):
        query = "SELECT content, row FROM vector_rows SEMI JOIN edited USING (content) WHERE file = ?"
        rows = dict(engine.rows(query, position))
        wanted, positions = np.unique([rows[edit.file.sha256] for edit in edits], return_inverse=True)
        supplied[name] = vectors.take(wanted)[positions]
    return supplied


def _can_be_made(context: Context, descriptor: Descriptor, supplied: Mapping[str, Array]) -> bool:
    name, settings = descriptor.name, context.settings
    if descriptor.source == FUNCTION:
        spec = settings.functions.get(name)
        return (
            spec is not None
            and function_config_hash(name, spec, settings.working_size) == descriptor.config_hash
        )
    return descriptor.source != VECTORS or (name in supplied and supplied[name].shape[1] == descriptor.length)


def _ids_of(context: Context, engine: Engine, previous: Snapshot, sha256s: set[str]) -> dict[str, int]:
    """The ids of some hashes. An image that has left the collection keeps its descriptors for some time."""
    manifest = previous.manifest
    pairs = product(manifest.segments, manifest.config_hashes())
    holes = [hole.id for pair in pairs for hole in segment_vectors(context.store, *pair).summary.holes]
    load_segments(context.store, engine, manifest.segments)
    find_ids(engine, holes)
    engine.put_texts("edited_from", "content", sha256s)
    ids = dict(engine.rows("FROM ids SEMI JOIN edited_from USING (content)"))
    engine.drop("ids")
    return ids


def _judge_batch(
    previous: Snapshot,
    other_ids: Array,
    root: Location,
    functions: Mapping[str, Function],
    trail: Trail,
    batch: _Batch,
) -> list[bool | None]:
    old_ids, files, supplied = zip(*batch, strict=True)
    described = describe_files(
        extractors(previous.manifest, previous.codebooks(), functions),
        [file.path for file in files],
        lambda row: read_image_file(root / files[row].path, files[row].sha256),
        trail.at,
        one_by_one=True,
    )
    vectors = described.by_name | {name: np.stack([row[name] for row in supplied]) for name in supplied[0]}
    similarity, ids = ImageSimilarity(previous), np.union1d(other_ids, old_ids)
    queries = [vectors[descriptor.name] for descriptor in previous.manifest.descriptors]
    distances = similarity.between(queries, similarity.reader.read_all(ids))
    are_edits = [
        is_edit(to_all[ids == old_id][0], to_all[ids != old_id])
        for old_id, to_all in zip(old_ids, distances, strict=True)
    ]
    # The old files are gone, so a version without miniatures has only its descriptors to go by.
    if previous.manifest.miniatures:
        old = miniatures_of(previous, np.array(old_ids))
        are_edits = [
            is_near and is_same_picture(old[old_id], new, FOR_TAGS)
            for is_near, old_id, new in zip(are_edits, old_ids, vectors[MINIATURES.name], strict=True)
        ]
    return [None if row in described.failures else is_an_edit for row, is_an_edit in enumerate(are_edits)]
