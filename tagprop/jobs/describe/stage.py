"""The describe stage: descriptors for every new image, and any descriptor that an old one lacks."""

from functools import partial
from itertools import chain

from tagprop.catalog.inventory import ListedImage
from tagprop.extraction.choice import vector_files
from tagprop.jobs.context import Context
from tagprop.jobs.describe.blank_rows import find_blank_rows
from tagprop.jobs.describe.cataloguing import catalogue
from tagprop.jobs.describe.chunks import Chunk, Item, Kept, describe_chunk
from tagprop.jobs.describe.planning import plan_descriptors
from tagprop.jobs.experiments.matrices import check_request
from tagprop.jobs.planning.encoders import with_trials
from tagprop.jobs.planning.memory import most_block_rows
from tagprop.jobs.scan.reading import kept_readings
from tagprop.store.artifacts.descriptors import DescriptorsSummary, Hole
from tagprop.store.locations import Location
from tagprop.store.manifest import Manifest, Segment
from tagprop.store.root import Store
from tagprop.store.segments import create_segment, segment_rows, segment_vectors


def describe(context: Context, draft: Manifest) -> Manifest:
    draft = _planned(context, draft)
    draft, ids = _describe_images(context, find_blank_rows(context, draft))
    holes = {hole.id: hole for segment in draft.segments for hole in _seal(context.store, draft, segment)}
    return catalogue(context, _with_runtimes(context.store, draft), ids, holes)


def _planned(context: Context, draft: Manifest) -> Manifest:
    """The draft with its descriptors and the size of its blocks. A plan that cannot be kept is refused."""
    settings, found = context.settings, context.inventory(draft).summary
    descriptors = plan_descriptors(context, draft, found.vector_descriptors)
    if settings.distances:
        check_request(Location(settings.distances), found.sizes.n_images, len(descriptors))
    budget = context.cluster.worker_budget(settings.memory)
    return draft.changed(
        descriptors=descriptors,
        segments=[segment for segment in draft.segments if segment_rows(context.store, segment).is_whole()],
        most_block_rows=most_block_rows(settings, found.sizes, descriptors, *budget),
    )


def _describe_images(context: Context, draft: Manifest) -> tuple[Manifest, dict[str, int]]:
    """The draft with a segment for the images that have no usable row, and the id of each hash."""
    store, inventory = context.store, context.inventory(draft)
    images, ids = inventory.images(), _usable_ids(store, draft)
    if new := [sha256 for sha256 in images if sha256 not in ids]:
        new_ids = range(draft.next_id, draft.next_id + len(new))
        segment = create_segment(store, new_ids, new, context.settings.block_size)
        draft = draft.changed(segments=[*draft.segments, segment], next_id=new_ids.stop)
        ids.update(zip(new, new_ids, strict=True))
    vector_rows = inventory.vector_rows()
    chunks = [
        chunk
        for segment in draft.segments
        for chunk in _unfinished(store, draft, segment, images, ids, vector_rows)
    ]
    if chunks:
        draft, kept = with_trials(context, draft), _kept_vectors(context, draft)
        chunks = [chunk.knowing(kept) for chunk in chunks]
    context.begin_work(draft)
    embedded = {descriptor.recipe for descriptor in draft.descriptors if descriptor.encoder}
    is_embedding = any(embedded.intersection(chunk.recipes) and chunk.has_unread_images for chunk in chunks)
    cluster, settings = context.cluster.for_encoders() if is_embedding else context.cluster, context.settings
    task = partial(
        describe_chunk, context.open(draft), settings.functions, vector_files(settings), cluster.n_decoders
    )
    context.journal.record.described += sum(cluster.map_files("describe", task, chunks, store.scratch))
    return draft, ids


def _kept_vectors(context: Context, draft: Manifest) -> dict[str, Kept]:
    """By hash, where a scan has left the encoders' vectors."""
    return {
        part.readings[row].sha256 or "": Kept(readings, part.number, row, part.runtimes)
        for readings, part in kept_readings(context, draft, bool(draft.provenance))
        for row in part.described
    }


def _with_runtimes(store: Store, draft: Manifest) -> Manifest:
    provenance = {}
    for recipe, known in draft.provenance.items():
        found = (segment_vectors(store, segment, recipe).runtimes() for segment in draft.segments)
        provenance[recipe] = known.changed(runtimes=sorted(set(known.runtimes).union(*found)))
    return draft.changed(provenance=provenance)


def _usable_ids(store: Store, draft: Manifest) -> dict[str, int]:
    ids: dict[str, int] = {}
    blank = set(chain(*(draft.blank_ids.get(recipe, ()) for recipe in draft.recipes())))
    for segment in draft.segments:
        artifacts = [segment_vectors(store, segment, recipe) for recipe in draft.recipes()]
        unusable = blank | {
            hole.id for vectors in artifacts if vectors.is_whole() for hole in vectors.holes()
        }
        ids |= {
            sha256: row_id for row_id, sha256 in segment_rows(store, segment).rows() if row_id not in unusable
        }
    return ids


def _unfinished(
    store: Store,
    draft: Manifest,
    segment: Segment,
    images: dict[str, ListedImage],
    ids: dict[str, int],
    vector_rows: dict[str, dict[str, int]],
) -> list[Chunk]:
    artifacts = {recipe: segment_vectors(store, segment, recipe) for recipe in draft.recipes()}
    finished = {
        recipe: vectors.finished_parts() for recipe, vectors in artifacts.items() if not vectors.is_whole()
    }
    if not finished:
        return []
    items = [
        Item(row_id, images[sha256].path, sha256, {name: rows[sha256] for name, rows in vector_rows.items()})
        if sha256 in images and ids[sha256] == row_id
        else Item(row_id, "", sha256, {})
        for row_id, sha256 in segment_rows(store, segment).rows()
    ]
    chunks = []
    for number in range(len(segment.chunking)):
        if recipes := [recipe for recipe, parts in finished.items() if number not in parts]:
            chunks.append(Chunk(segment, number, recipes, items[segment.chunking.row_range(number)]))
    return chunks


def _seal(store: Store, draft: Manifest, segment: Segment) -> list[Hole]:
    holes, n_parts = [], len(segment.chunking)
    for recipe in draft.recipes():
        vectors = segment_vectors(store, segment, recipe)
        if not vectors.is_whole():
            found = [Hole(*hole) for number in range(n_parts) for hole in vectors.result(number)]
            vectors.seal(n_parts, DescriptorsSummary(holes=found))
        holes += vectors.summary.holes
    return holes
