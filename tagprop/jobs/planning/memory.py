"""From a worker's memory to the size of its blocks. docs/scale.md gives the formula."""

from collections.abc import Sequence

from tagprop.catalog.images import Sizes
from tagprop.errors import InputError
from tagprop.features.encoders.registry import ENCODERS, chosen_models
from tagprop.scoring.heads.registry import head_of
from tagprop.settings import Settings
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.votes import shard_size
from tagprop.store.manifest import Descriptor
from tagprop.store.segments import MAX_CHUNK_ROWS

BLOCK_SIZES = (2048, 1024, 512, 256, 128, 64, 32)
USABLE_FRACTION = 0.8  # Dask pauses a worker that passes this fraction of its limit.
_PROCESS = 450e6  # Python with its libraries, and what the allocator keeps.
_TASK = 120e6  # Dense scores, shards of the index and the like, which have limits of their own.
_CATALOG_ROW, _MAX_OF_THE_CATALOG = 200, 200e6  # A worker keeps the row groups that it has read last.
_GB_WITH_ENCODERS = 6


def usual_worker_gb(settings: Settings) -> float:
    """What each worker of a local cluster should have, before anything is known of the collection."""
    return max(head_of(settings.variant).usual_worker_gb, _GB_WITH_ENCODERS if chosen_models(settings) else 0)


def worker_need(
    settings: Settings, sizes: Sizes, descriptors: Sequence[Descriptor], block_rows: int, threads: int
) -> float:
    """The memory limit, in bytes, at which a worker gets through the stage that needs most."""
    n_neighbours, n_metrics = min(settings.neighbours, sizes.n_references), len(descriptors)
    lengths = [descriptor.length for descriptor in descriptors]
    block_rows = min(block_rows, sizes.n_images)
    vectors = 4 * sum(lengths) + 4 * max(lengths)
    lists, pairs = 16 * (n_metrics + 1) * n_neighbours, (12 * n_metrics + 40) * n_neighbours
    searching = block_rows * (vectors + max(lists, pairs) + 16 * MAX_CHUNK_ROWS)
    searching += 12 * MAX_CHUNK_ROWS * max(lengths)
    neighbour_tags = n_neighbours * sizes.tags_an_image
    shard_rows = min(shard_size(Chunking(sizes.n_images, block_rows)), sizes.n_images)
    n_votes = max(
        min(sizes.n_tags, neighbour_tags / 3), head_of(settings.variant).votes_an_image(sizes.n_tags)
    )
    voting = block_rows * (pairs + 12 * neighbour_tags) + shard_rows * 24 * n_votes
    models = {descriptor.encoder.model: descriptor.source for descriptor in descriptors if descriptor.encoder}
    fixed = (
        _PROCESS
        + min(_CATALOG_ROW * sizes.n_images, _MAX_OF_THE_CATALOG)
        + sum(ENCODERS[name].worker_bytes for name in models.values())
    )
    head = head_of(settings.variant).worker_bytes(sizes, descriptors)
    return (fixed + threads * (_TASK + max(searching, voting)) + head) / USABLE_FRACTION


def max_block_rows(
    settings: Settings, sizes: Sizes, descriptors: Sequence[Descriptor], budget: float, threads: int
) -> int:
    """The largest block that fits. Where none does, the run is refused."""
    for rows in [settings.block_size] if settings.block_size else BLOCK_SIZES:
        if (need := worker_need(settings, sizes, descriptors, rows, threads)) <= budget:
            return rows
    advice = (
        "Set a smaller `block_size`" if settings.block_size else "Use fewer workers, or fewer threads in each"
    )
    raise InputError(
        f"This run needs about {need / 1e9:.2f} GB for each worker, and a worker has {budget / 1e9:.2f} GB. "
        f"{advice}, or give them more with --memory."
    )
