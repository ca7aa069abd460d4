"""Files to descriptors: decoding and batching, for a run, a dry run and new images alike."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from tagprop.collection.files import OUT_OF_MEMORY, Unavailable
from tagprop.collection.images import Undecodable, check_size, decode
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.extraction.extractors import Extractor
from tagprop.store.locations import printable

Watch = Callable[[str], AbstractContextManager[object]]


class Failure(NamedTuple):
    reason: str
    lasting: bool  # The fault is in the file, so another try would fail too.


class Described:
    """Arrays with a row for each file. Every row is either written, or zero and listed in `failures`."""

    def __init__(self, extractors: Mapping[str, Extractor], n_rows: int) -> None:
        self.failures: dict[int, Failure] = {}
        self.by_recipe = {
            recipe: {
                name: np.zeros((n_rows, length), extractor.dtype)
                for name, length in extractor.lengths.items()
            }
            for recipe, extractor in extractors.items()
        }

    @property
    def by_name(self) -> dict[str, Array]:
        return {name: vectors for arrays in self.by_recipe.values() for name, vectors in arrays.items()}


def describe_files(
    extractors: Mapping[str, Extractor],
    paths: Sequence[str],
    read: Callable[[int], bytes],
    watch: Watch = nullcontext,
    one_by_one: bool = False,
) -> Described:
    """`read` gives the bytes of the file at a position in `paths`. With no extractors, it is never called.

    `watch` is entered with the first path of each batch, around all the work on that batch.
    """
    described = Described(extractors, len(paths))
    sizes = {extractor.size for extractor in extractors.values()}

    def decoded(row: int) -> dict[int, Array]:
        data = read(row)
        check_size(len(data))
        return {size: decode(data, size, paths[row]) for size in sizes}

    def describe_batch(rows: range) -> None:
        pixels = [decoded(row) for row in rows]
        for recipe, extractor in extractors.items():
            try:
                found = extractor.describe([by_size[extractor.size] for by_size in pixels])
            except InputError as error:
                raise InputError(f"{printable(paths[rows[0]])}: {error}") from error
            for name, vectors in found.items():
                described.by_recipe[recipe][name][rows] = vectors

    def failure_of(rows: range) -> Failure | None:
        try:
            with watch(paths[rows[0]]):
                describe_batch(rows)
        except (Undecodable, Unavailable) as error:
            return Failure(str(error), lasting=isinstance(error, Undecodable))
        except MemoryError:
            return Failure(OUT_OF_MEMORY, lasting=False)
        except InputError as error:
            if len(rows) == 1:
                raise
            return Failure(str(error), lasting=False)
        return None

    batch = 1 if one_by_one else max((extractor.batch for extractor in extractors.values()), default=1)
    every_row = range(len(paths) if extractors else 0)
    for first in every_row[::batch]:
        rows = every_row[first : first + batch]
        if len(rows) > 1 and failure_of(rows) is None:
            continue
        # A batch that fails does not say which file is at fault, and each of the others must be described.
        for row in rows:
            if failure := failure_of(every_row[row : row + 1]):
                described.failures[row] = failure
                for vectors in described.by_name.values():
                    vectors[row] = 0
    return described
