"""Samples of the images that a run has described, before it has a catalog."""

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.store.catalog.schema import HASH_PREFIX


def catalogued(engine: Engine) -> str:
    """Name the table of the images' ids and labels. Few nights need it, so it is made on demand."""
    if not engine.has("catalogued"):
        engine.make(
            "catalogued",
            """SELECT id, content, test, complete AND NOT test AS training, words
            FROM images JOIN ids USING (content)""",
        )
    return "catalogued"


def sample(engine: Engine, condition: str, n_images: int, order: str = "content") -> pa.Table:
    """Rows of `catalogued`, with their `hash_prefix`, in the order of their ids.

    The order of hashes is a seeded shuffle that other images do not disturb.
    """
    chosen = f"FROM {catalogued(engine)} WHERE {condition} ORDER BY {order} LIMIT {n_images}"
    return engine.table(f"SELECT *, {HASH_PREFIX} AS hash_prefix FROM ({chosen}) ORDER BY id")
