"""What a process keeps of the store between tasks and between queries.

An artifact never changes, so nothing here can go stale. These are the only caches that outlive their object.
"""

import threading
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from cachetools import LRUCache, cached
from cachetools.keys import hashkey
from scipy import sparse

from tagprop.compiled import Ids

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_BYTES = 200_000_000
_BYTES_OF_AN_ENTRY = 1000


def _size_of(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_size_of, value))
    if sparse.issparse(value):
        return _size_of((value.data, value.indices, value.indptr))
    return _BYTES_OF_AN_ENTRY + (len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0))


_READS: LRUCache[Any, Any] = LRUCache(MAX_BYTES, getsizeof=_size_of)
_MODELS: list[LRUCache[Any, Any]] = []
_LOCK = threading.Lock()


def cached_read(function: Function) -> Function:
    """Keep a function's results in the one cache that all reads share. The least recently used go first."""
    return cast(Function, cached(_READS, key=partial(hashkey, function), lock=_LOCK)(function))


def cached_by_id(name: Hashable, ids: Ids, read: Callable[[Ids], Iterable[Any]]) -> list[Any]:
    """Give a value for each image from the same cache. Missing ones are read together, by ascending id."""
    with _LOCK:
        values = {image_id: _READS.get((name, image_id)) for image_id in ids.tolist()}
    if missing := sorted(image_id for image_id, value in values.items() if value is None):
        values.update(zip(missing, read(np.array(missing, np.int32)), strict=True))
        with _LOCK:
            _READS.update({(name, image_id): values[image_id] for image_id in missing})
    return [values[image_id] for image_id in ids.tolist()]


def cached_model(function: Function) -> Function:
    """Keep a function's latest result, whatever its size: for a model, which every task needs whole."""
    _MODELS.append(LRUCache(1))
    return cast(Function, cached(_MODELS[-1], lock=_LOCK)(function))


def clear() -> None:
    """Forget everything, before damaged artifacts are written again under their names."""
    with _LOCK:
        for cache in (_READS, *_MODELS):
            cache.clear()
