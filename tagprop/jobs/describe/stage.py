"""The describe stage: descriptors for every new image, and any descriptor that an old one lacks."""

from collections.abc import Callable
from functools import partial
from itertools import chain, compress, product

from tagprop.catalog.engine import Engine
from tagprop.catalog.segment_tables import find_ids, load_segments
from tagprop.cluster.mapping import Cluster
from tagprop.cluster.trail import Trail
from tagprop.features.choice import vector_files
from tagprop.features.config_hashes import MINIATURES, miniatures_with
from tagprop.jobs.context import Context
from tagprop.jobs.describe.cataloguing import catalogue
from tagprop.jobs.describe.chunks import Chunk, describe_chunk
from tagprop.jobs.describe.planning import announce_new_items, plan_descriptors
from tagprop.jobs.describe.released_faults import find_blank_rows, forget_misread_rows
from tagprop.jobs.describe.unfinished import batches_of, lacking_config_hashes
from tagprop.jobs.experiments.matrices import check_request
from tagprop.jobs.planning.encoders import with_trials
from tagprop.jobs.planning.memory import max_block_rows
from tagprop.store.arrays import in_batches
from tagprop.store.artifacts.descriptors import DescriptorsSummary, Hole
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest, Segment
from tagprop.store.root import Store
from tagprop.store.segments import create_segment, segment_rows, segment_vectors

_TASKS_A_THREAD = 8


def describe(context: Context, draft: Manifest) -> Manifest:
    if draft.catalog:  # The scan found no change.
        return draft
    draft = find_blank_rows(context, _planned(context, draft))
    with context.workspace.engine.scratch() as engine:
        draft = _describe_images(context, engine, _with_new_segment(context, engine, draft))
        holes = {hole.id: hole for segment in draft.segments for hole in _seal(context.store, draft, segment)}
        return catalogue(context, engine, _with_runtimes(context.store, draft), holes)


def _planned(context: Context, draft: Manifest) -> Manifest:
    """The draft with its descriptors and the size of its blocks. A plan that cannot be kept is refused."""
    settings, found = context.settings, context.workspace.inventory
    descriptors = plan_descriptors(context, draft, found.vector_descriptors)
    if settings.distances:
        check_request(Location(settings.distances), found.labelling.sizes.n_images, len(descriptors))
    budget = context.cluster.worker_budget(settings.memory)
    return draft.changed(
        descriptors=descriptors,
        miniatures=miniatures_with(descriptors),
        segments=[segment for segment in draft.segments if segment_rows(context.store, segment).is_whole()],
        max_block_rows=max_block_rows(settings, found.labelling.sizes, descriptors, *budget),
    )


def _with_new_segment(context: Context, engine: Engine, draft: Manifest) -> Manifest:
    """The draft with a segment for the images without a usable row. Makes `segments` and `ids`."""
    store = context.store
    load_segments(store, engine, draft.segments)
    find_ids(engine, _unusable_ids(store, draft))
    draft = forget_misread_rows(context, engine, draft)
    engine.make("new_images", "SELECT content FROM merged ANTI JOIN ids USING (content) ORDER BY path")
    if not engine.count("new_images"):
        return draft
    numbered = f"SELECT ({draft.next_id} + rowid)::INTEGER, content FROM new_images"
    segment = create_segment(store, partial(engine.batches, numbered), context.settings.block_size)
    engine.drop("new_images")
    load_segments(store, engine, [*draft.segments, segment])
    engine.run("INSERT INTO ids SELECT content, id FROM segments WHERE segment = ?", len(draft.segments))
    return draft.changed(segments=[*draft.segments, segment], next_id=draft.next_id + segment.rows)


def _describe_images(context: Context, engine: Engine, draft: Manifest) -> Manifest:
    store, settings, files = context.store, context.settings, vector_files(context.settings)
    if lacking := lacking_config_hashes(store, draft):
        draft = with_trials(context, draft)
    context.begin_work(draft)
    announce_new_items(context, draft, lacking)
    embedded = {descriptor.config_hash for descriptor in draft.stored_descriptors() if descriptor.encoder}
    n_done = 0
    for chunks in batches_of(context, engine, draft, lacking, len(files)) if lacking else ():
        cluster = context.cluster.counting_from(n_done, len(lacking))
        if any(embedded.intersection(chunk.config_hashes) and chunk.has_unread_images for chunk in chunks):
            cluster = cluster.for_encoders()
        task = partial(describe_chunk, context.open(draft), settings.functions, files, cluster.n_decoders)
        if settings.images:
            counts = cluster.map_files("describe", task, chunks, store.scratch)
            # Images that only gain their miniatures were described before.
            n_described = list(
                compress(counts, (chunk.config_hashes != [MINIATURES.config_hash] for chunk in chunks))
            )
        else:
            n_described = _copy_vectors(cluster, partial(task, Trail(None)), chunks)
            cluster.observer.progress("describe", n_done + len(chunks), len(lacking))
        context.journal.record.described += sum(n_described)
        n_done += len(chunks)
    return draft


def _copy_vectors(cluster: Cluster, copy: Callable[[Chunk], int], chunks: list[Chunk]) -> list[int]:
    """A chunk of ready-made vectors takes no longer than Dask does over a task, so a task has several."""
    step = -(-len(chunks) // (_TASKS_A_THREAD * cluster.threads))
    return cluster.results(cluster.submit_opaque("describe", partial(_total, copy), in_batches(chunks, step)))


def _total(copy: Callable[[Chunk], int], chunks: list[Chunk]) -> int:
    return sum(map(copy, chunks))


def _with_runtimes(store: Store, draft: Manifest) -> Manifest:
    provenance = {}
    for config_hash, known in draft.provenance.items():
        found = (segment_vectors(store, segment, config_hash).runtimes() for segment in draft.segments)
        provenance[config_hash] = known.changed(runtimes=sorted(set(known.runtimes).union(*found)))
    return draft.changed(provenance=provenance)


def _unusable_ids(store: Store, draft: Manifest) -> set[int]:
    blank = chain(*(draft.blank_ids.get(config_hash, ()) for config_hash in draft.config_hashes()))
    artifacts = (segment_vectors(store, *pair) for pair in product(draft.segments, draft.config_hashes()))
    return {*blank, *(hole.id for vectors in artifacts if vectors.is_whole() for hole in vectors.holes())}


def _seal(store: Store, draft: Manifest, segment: Segment) -> list[Hole]:
    holes, n_outputs = [], len(segment.chunking)
    for config_hash in draft.config_hashes():
        vectors = segment_vectors(store, segment, config_hash)
        if not vectors.is_whole():
            found = [Hole(*hole) for number in range(n_outputs) for hole in vectors.result(number)]
            vectors.seal(n_outputs, DescriptorsSummary(holes=found))
        holes += vectors.summary.holes
    return holes
