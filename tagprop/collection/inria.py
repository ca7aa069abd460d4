"""The files that the paper's authors publish for Corel 5k, ESP Game and IAPR TC-12.

A set is named by a prefix such as `data/corel5k`. Each row of a binary file is its length and its values.
"""

from dataclasses import dataclass

import numpy as np

from tagprop.collection.table_formats import read_bytes, read_text
from tagprop.collection.tables import Annotation, TagTable
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.store.locations import Place

_SPLITS = ("train", "test")
_TYPES = {"hvecs": ("<u2", "<u2"), "hvecs32": ("<u4", "<u4"), "fvec": ("<u4", "<f4"), "fvecs": ("<u4", "<f4")}


def read_matrix(place: Place) -> Array:
    length_type, value_type = map(np.dtype, _TYPES[place.name.rpartition(".")[2]])
    content = read_bytes(place)
    length = int.from_bytes(content[: length_type.itemsize], "little")
    if not length or len(content) % (length_type.itemsize + length * value_type.itemsize):
        raise InputError(f"{place} is cut off, or is not a whole number of rows of {length} values.")
    rows = np.frombuffer(content, [("length", length_type), ("values", value_type, (length,))])
    if (rows["length"] != length).any():
        raise InputError(f"The rows of {place} differ in length.")
    return rows["values"]


@dataclass(frozen=True)
class InriaSet:
    prefix: str

    def names(self, listing: str) -> list[str]:
        lines = read_text(Place(f"{self.prefix}_{listing}.txt"), "utf-8").splitlines()
        return [line.strip() for line in lines if line.strip()]

    def table(self) -> TagTable:
        words = np.array(self.names("dictionary"), object)
        table = TagTable()
        for split in _SPLITS:
            place = Place(f"{self.prefix}_{split}_annot.hvecs")
            paths, marks = self.names(f"{split}_list"), read_matrix(place)
            if marks.shape != (len(paths), len(words)):
                raise InputError(f"{place} is {marks.shape}, for {len(paths)} images and {len(words)} words.")
            for path, row in zip(paths, marks, strict=True):
                entry = table.entries.setdefault(path, Annotation())
                entry.tags += list(words[row > 0])
                entry.test |= split == "test"
        return table

    def vectors(self, descriptor: str) -> "InriaVectors":
        """The published files of one of the 15 descriptors, such as `dense-sift-bands`."""
        title = descriptor.replace("-bands", "-V3H1").title().replace("-", "")
        places = []
        for split in _SPLITS:
            stem = f"{self.prefix}_{split}_{title}"
            found = [place for suffix in _TYPES if (place := Place(f"{stem}.{suffix}")).exists()]
            if not found:
                raise InputError(
                    f"There is no {stem} file ({', '.join(_TYPES)}). Name the descriptors that you have "
                    "with --descriptors, or give the images."
                )
            places.append(found[0])
        return InriaVectors(self, tuple(places))


@dataclass(frozen=True)
class InriaVectors:
    dataset: InriaSet
    places: tuple[Place, ...]

    def paths(self) -> list[str]:
        paths, lengths = [], set()
        for split, place in zip(_SPLITS, self.places, strict=True):
            own, matrix = self.dataset.names(f"{split}_list"), read_matrix(place)
            lengths.add(matrix.shape[1])
            if len(matrix) != len(own) or len(lengths) > 1:
                raise InputError(
                    f"{place} is {matrix.shape}, which fits neither its list nor the other split."
                )
            paths += own
        return paths

    def take(self, rows: Array) -> Array:
        train, test = map(read_matrix, self.places)
        in_train = rows < len(train)
        taken = np.empty((len(rows), train.shape[1]))
        taken[in_train], taken[~in_train] = train[rows[in_train]], test[rows[~in_train] - len(train)]
        return taken
