"""From a worker's memory to the size of its blocks. docs/scale.md gives the formula."""

from collections.abc import Sequence
from dataclasses import dataclass

from tagprop.errors import InputError
from tagprop.model import ridge
from tagprop.model.variants import VARIANTS
from tagprop.settings import Settings
from tagprop.store.arrays import Chunking
from tagprop.store.manifest import Descriptor, text_descriptor
from tagprop.store.segments import MOST_BLOCK_ROWS as CHUNK_ROWS
from tagprop.store.votes import bands

BLOCK_SIZES = (2048, 1024, 512, 256, 128, 64, 32)
USABLE_SHARE = 0.8  # Dask pauses a worker that passes this share of its limit.
_PROCESS = 450e6  # Python with its libraries, and what the allocator keeps.
_TASK = 120e6  # Dense scores, shards of the index and the like, which have limits of their own.
_CATALOG_ROW = 200
_ENCODER = 0.8e9


@dataclass(frozen=True)
class Sizes:
    images: int
    references: int
    words: int
    tags_an_image: float
    descriptors: Sequence[Descriptor]


def worker_need(settings: Settings, sizes: Sizes, block_rows: int, threads: int) -> float:
    """The bytes of the hungriest stage, over the share that Dask lets a worker use."""
    count, metrics = min(settings.neighbours, sizes.references), len(sizes.descriptors)
    lengths = [own.length for own in sizes.descriptors]
    block_rows = min(block_rows, sizes.images)
    vectors = 4 * sum(lengths) + 4 * max(lengths)
    lists, pairs = 16 * (metrics + 1) * count, (12 * metrics + 40) * count
    searching = block_rows * (vectors + max(lists, pairs) + 16 * CHUNK_ROWS) + 12 * CHUNK_ROWS * max(lengths)
    ballots = count * sizes.tags_an_image
    band_rows = min(bands(Chunking(sizes.images, block_rows)).block_rows, sizes.images)
    voting = block_rows * (pairs + 12 * ballots) + band_rows * 24 * min(sizes.words, ballots / 3)
    regression = VARIANTS[settings.variant].kernel * ridge.working_bytes(
        sizes.references, sizes.words, text_descriptor(sizes.descriptors) is not None
    )
    encoders = _ENCODER * len({own.encoder.model for own in sizes.descriptors if own.encoder})
    fixed = _PROCESS + _CATALOG_ROW * sizes.images + encoders
    return (fixed + threads * (_TASK + max(searching, voting)) + regression) / USABLE_SHARE


def most_block_rows(settings: Settings, sizes: Sizes, budget: float, threads: int) -> int:
    """The largest block that fits. Where none does, the run is refused."""
    for rows in [settings.block_size] if settings.block_size else BLOCK_SIZES:
        if (need := worker_need(settings, sizes, rows, threads)) <= budget:
            return rows
    advice = (
        "Set a smaller `block_size`" if settings.block_size else "Use fewer workers, or fewer threads in each"
    )
    raise InputError(
        f"This run needs about {need / 1e9:.2f} GB for each worker, and a worker has {budget / 1e9:.2f} GB. "
        f"{advice}, or give them more with --memory."
    )
