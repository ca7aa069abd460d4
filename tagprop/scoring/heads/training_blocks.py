"""The training images as blocks, for an optimiser that passes over them many times."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Ids
from tagprop.model.blocks import Block, Blocks, LocalBlocks, Neighbourhoods
from tagprop.store.catalog.catalog import Catalog, IdRange
from tagprop.store.snapshot import Snapshot

Result = TypeVar("Result")

_BLOCKS_A_GROUP = 4
_FEW_IMAGES = 256  # A pass over these takes a small part of the time of a round trip to the workers.


def optimise(
    cluster: Cluster,
    label: str,
    snapshot: Snapshot,
    load: Callable[[Ids], Any],
    sample: Ids | None,
    optimiser: Callable[[Blocks], Result],
    with_decided: bool = True,
) -> Result:
    """Run an optimiser here, on blocks that stay on the workers. With few images, it all is one task.

    `load` is called on a worker with each block of the `sample`, or else of all training images, and then
    with each block of the images that have only partial labels.
    """
    from tagprop.cluster.blocks import ClusterBlocks  # It loads Dask, which readers do without.

    catalog = snapshot.catalog
    n_images = catalog.n_training if sample is None else len(sample)
    decided = catalog.select(f"SELECT id FROM images WHERE teaches AND NOT training AND {with_decided}")
    blocks: list[IdRange | Ids] = [
        *(snapshot.id_ranges("training") if sample is None else snapshot.split(sample)),
        *snapshot.split(decided),
    ]

    def load_block(block: IdRange | Ids) -> Any:
        return load(catalog.ids_in(block))

    if n_images + len(decided) <= min(_FEW_IMAGES, snapshot.manifest.settings["block_size"] or _FEW_IMAGES):
        return cluster.map(label, partial(_optimise_alone, load_block, optimiser), [blocks])[0]
    min_groups = n_images // (_BLOCKS_A_GROUP * snapshot.manifest.max_block_rows)
    return optimiser(ClusterBlocks.load(cluster, label, load_block, blocks, min_groups))


def _optimise_alone(
    load: Callable[[Any], Any], optimiser: Callable[[Blocks], Result], blocks: list[IdRange | Ids]
) -> Result:
    return optimiser(LocalBlocks([load(block) for block in blocks]))


def training_block(catalog: Catalog, ids: Ids, neighbourhoods: Neighbourhoods) -> Block:
    """The images are all complete, or all have only partial labels."""
    block = catalog.at(ids)
    complete = bool(block.complete.all())
    known = block.truth if complete else block.partial_labels
    return Block.build(*with_own_labels(catalog, neighbourhoods), known, complete)


def with_own_labels(
    catalog: Catalog, neighbourhoods: Neighbourhoods
) -> tuple[Neighbourhoods, sparse.csr_array]:
    """The neighbours as rows of a matrix that has only their tags, and that matrix."""
    positions, labels = catalog.labels_of(neighbourhoods.ids)
    return neighbourhoods._replace(ids=positions), labels
