"""What a run would cost, from timing the real kernels on a sample. docs/performance.md has formulas."""

from dataclasses import dataclass

import numpy as np
from numcodecs import Blosc
from scipy import sparse

from tagprop.catalog.images import Sizes
from tagprop.cluster.connection import connect, local_workers
from tagprop.cluster.observer import Observer
from tagprop.cluster.worker_setup import set_up_worker
from tagprop.compiled import Array
from tagprop.features.config_hashes import MINIATURES, miniatures_with
from tagprop.jobs.dry_run.sampling import Sample, take_sample
from tagprop.jobs.planning import memory
from tagprop.jobs.planning.resolving import default_descriptors, resolve
from tagprop.jobs.planning.search import EXACT_SAMPLE, MIN_MEASURED, SPARE_DEPTH, is_approximate, needs_index
from tagprop.model import training
from tagprop.model.blocks import Block, Neighbourhoods
from tagprop.model.likelihood import Costs, likelihood_and_gradient
from tagprop.model.timing import seconds_of
from tagprop.model.variants import VARIANTS
from tagprop.neighbours import candidates, cells, search, sketch
from tagprop.scoring.heads.registry import head_of
from tagprop.scoring.heads.vote import METRIC_SAMPLE
from tagprop.settings import Settings
from tagprop.store.segments import MAX_CHUNK_ROWS as CHUNK_ROWS

# What a sample cannot show, as counted in the benchmarks' runs.
_TRAINING_PASSES, _SIGMOID_PASSES, _VOTING_PASSES = 50, 15, 5
_CHUNKS_A_BLOCK, _INDEX_PASSES = 150, 6
_LISTINGS = {"scan": 4, "describe": 3}  # The driver's work on the files, in units of listing them once.
_INDEX_SLOWDOWN = 2.5  # A sample's rows stay in the processor's cache, and an index's do not.
_STAGE_SECONDS = 2
_DRIVER_BYTES = 0.5e9
_JOINS_BYTES_A_FILE, _MAX_JOINS_BYTES = 2000, 0.8e9  # Past that they spill.


@dataclass(frozen=True)
class Estimate:
    sizes: Sizes
    new_images: int
    is_approximate: bool
    threads: int
    seconds: dict[str, float]
    worker_need: float
    worker_budget: float
    driver_bytes: float
    disk_bytes: float


@dataclass(frozen=True)
class _Rates:
    """The seconds that one core takes for each unit of work, and a row's compressed bytes."""

    read_row: float
    tile_pair: float
    chosen_pair: float
    probe: float
    training_row: float
    row_bytes: float


def estimate(given: Settings, observer: Observer | None = None) -> Estimate:
    """The cost of a run, found without changing anything. A plan that would not fit is refused."""
    settings, store, published = resolve(given)
    if settings.scheduler:
        with connect(settings, Observer(), memory.usual_worker_gb(settings)) as cluster:
            threads, (budget, each) = cluster.threads, cluster.worker_budget(settings.memory)
            settings, choice = resolve(given, cluster)[0], default_descriptors(given, cluster)[1]
    else:
        choice = default_descriptors(given)[1]
        (threads, budget), each = local_workers(settings, memory.usual_worker_gb(settings)), 1
    if choice:  # Before the sample, which downloads any model.
        (observer or Observer()).note(choice)
    set_up_worker()
    sample = take_sample(settings, store, published)
    sizes = sample.sizes
    images, references = sizes.n_images, sizes.n_references
    block_rows = memory.max_block_rows(settings, sizes, sample.descriptors, budget, each)
    has_index = bool(published and published.neighbour_index)
    approximate = is_approximate(settings.search, references, has_index)
    is_indexed = needs_index(settings.search, images, bool(published and published.search_index))
    n_neighbours = min(max(settings.neighbours, MIN_MEASURED * approximate), references)
    rates, metrics = _time_kernels(sample, max(n_neighbours, 1)), len(sample.descriptors)
    # Old images meet only the new references, unless the kind of search changes.
    fresh = sample.new_images / images if approximate == has_index else 1
    fresh_pairs = 1 - (1 - fresh) ** 2  # The fraction of the pairs that have a new image.
    blocks = max(images / block_rows, 8)
    if approximate:
        reads = fresh_pairs * blocks * min(references, _CHUNKS_A_BLOCK * CHUNK_ROWS)
        finding = fresh_pairs * images * rates.probe
    else:
        reads = images + 2 * fresh_pairs * blocks * references
        finding = fresh_pairs * images * references * rates.tile_pair
    head = head_of(settings.variant)
    fitting, voting = np.add(
        head.seconds_per_image(sizes), head.comparisons_an_image(sizes) * rates.tile_pair
    )
    check = approximate * references * (EXACT_SAMPLE * rates.tile_pair + 2 * rates.read_row)
    passes = _TRAINING_PASSES * min(references, METRIC_SAMPLE) + _SIGMOID_PASSES * references
    indexing = _INDEX_SLOWDOWN * _INDEX_PASSES * rates.read_row
    work = {
        "scan": sample.new_images * sample.read_seconds,
        "describe": sample.new_images * (sample.describe_seconds + 2 * rates.read_row + is_indexed * indexing)
        + sample.codebook_seconds,
        "neighbours": finding
        + reads * rates.read_row
        + fresh_pairs * images * n_neighbours * rates.chosen_pair,
        "train": passes * rates.training_row + references * fitting,
        "predict": images * (_VOTING_PASSES * rates.training_row + voting),
        "evaluate": check + sample.evaluated * (_SIGMOID_PASSES * rates.training_row + voting),
    }
    if approximate:
        work["neighbours"] *= _INDEX_SLOWDOWN
    seconds = {stage: _STAGE_SECONDS + alone / threads for stage, alone in work.items()}
    for stage, listings in _LISTINGS.items():
        seconds[stage] += listings * sample.listing_seconds
    lists = 1 if approximate else candidates.list_count(metrics)
    votes = 5 * max(
        min(sizes.n_tags, n_neighbours * sizes.tags_an_image / 5), head.votes_an_image(sizes.n_tags)
    )
    # The index rewrites the descriptors, and for a time the store holds them three times.
    row = (
        rates.row_bytes * (3 if is_indexed else 1)
        + 6 * lists * n_neighbours * SPARE_DEPTH
        + n_neighbours * (2 + 3.5 * metrics)
    )
    return Estimate(
        sizes,
        sample.new_images,
        approximate,
        threads,
        seconds,
        memory.worker_need(settings, sizes, sample.descriptors, block_rows, each),
        budget,
        _DRIVER_BYTES + min(_JOINS_BYTES_A_FILE * images, _MAX_JOINS_BYTES),
        images * (row + votes + 600 * is_indexed + 250),
    )


def _time_kernels(sample: Sample, n_neighbours: int) -> _Rates:
    random, sizes, codec = np.random.default_rng(0), sample.sizes, Blosc("lz4", shuffle=Blosc.SHUFFLE)
    metrics, ids = [descriptor.metric for descriptor in sample.descriptors], np.arange(CHUNK_ROWS)
    packed = [codec.encode(vectors) for vectors in sample.vectors]
    chunk = [vectors[ids % len(vectors)] for vectors in sample.vectors]
    queries = [metric.prepare(vectors) for metric, vectors in zip(metrics, chunk, strict=True)]
    blocks = [search.References(ids, chunk.__getitem__)]
    chosen: Array = random.integers(CHUNK_ROWS, size=(CHUNK_ROWS, n_neighbours), dtype=np.int32)
    decoding = seconds_of(lambda: [codec.decode(data) for data in packed]) / len(sample.vectors[0])
    preparing = seconds_of(
        lambda: [metric.prepare(vectors) for metric, vectors in zip(metrics, chunk, strict=True)]
    )

    depth = int(n_neighbours * SPARE_DEPTH)
    scanned = cells.probe_count(depth) * cells.REFERENCES_PER_CELL
    points = random.standard_normal((scanned, sketch.LENGTH), np.float32)
    shard, probes = (np.arange(scanned), np.zeros(scanned, int), points), np.zeros((64, 1), int)

    tag_ids = random.zipf(1.5, int(CHUNK_ROWS * max(sizes.tags_an_image, 1))) % sizes.n_tags
    labels = sparse.csr_array(
        (np.ones(len(tag_ids), bool), (np.resize(ids, len(tag_ids)), tag_ids)), (CHUNK_ROWS, sizes.n_tags)
    )
    block = Block.build(Neighbourhoods(chosen, random.random((*chosen.shape, len(metrics)))), labels, labels)
    model = training.untrained(VARIANTS["sigma-ml"], sizes.n_tags, n_neighbours, len(metrics))
    return _Rates(
        read_row=2 * decoding + preparing / CHUNK_ROWS,
        tile_pair=seconds_of(lambda: search.search(metrics, queries, ids, blocks, 8)) / CHUNK_ROWS**2,
        chosen_pair=seconds_of(lambda: search.measure(metrics, queries, chosen, blocks)) / chosen.size,
        probe=seconds_of(lambda: cells.search_shard(points[:64], ids[:64], probes, shard, depth)) / 64,
        training_row=seconds_of(lambda: likelihood_and_gradient(block, model, Costs.of(labels))) / CHUNK_ROWS,
        row_bytes=sum(map(len, packed)) / len(sample.vectors[0])
        + sample.item_bytes
        + MINIATURES.length * bool(miniatures_with(sample.descriptors)),
    )
