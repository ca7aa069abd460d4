"""Reading the files that the paper's authors publish for Corel 5k, ESP Game and IAPR TC-12.

A set is named by a prefix such as `data/corel5k`. Each row of a binary file is its length and its values.
"""

from dataclasses import dataclass

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.sources.tables.tag_tables import TagRow, TagTable
from tagprop.sources.user_files import read_bytes, read_text
from tagprop.store.files.locations import Location

_SPLITS = ("train", "test")
_TYPES = {"hvecs": ("<u2", "<u2"), "hvecs32": ("<u4", "<u4"), "fvec": ("<u4", "<f4"), "fvecs": ("<u4", "<f4")}


def read_matrix(location: Location) -> Array:
    """Read a binary file, whose suffix gives its types, as a matrix of images × values."""
    length_type, value_type = map(np.dtype, _TYPES[location.name.rpartition(".")[2]])
    data = read_bytes(location)
    length = int.from_bytes(data[: length_type.itemsize], "little")
    if not length or len(data) % (length_type.itemsize + length * value_type.itemsize):
        raise InputError(f"{location} is cut off, or is not a whole number of rows of {length} values.")
    rows = np.frombuffer(data, [("length", length_type), ("values", value_type, (length,))])
    if (rows["length"] != length).any():
        raise InputError(f"The rows of {location} differ in length.")
    return rows["values"]


@dataclass(frozen=True)
class InriaSet:
    prefix: str

    def names(self, listing: str) -> list[str]:
        lines = read_text(Location(f"{self.prefix}_{listing}.txt"), "utf-8").splitlines()
        return [line.strip() for line in lines if line.strip()]

    def paths(self) -> list[str]:
        return [path for split in _SPLITS for path in self.names(f"{split}_list")]

    def table(self) -> TagTable:
        tags = np.array(self.names("dictionary"), object)
        rows: list[TagRow] = []
        for split in _SPLITS:
            location = Location(f"{self.prefix}_{split}_annot.hvecs")
            paths, has_tag = self.names(f"{split}_list"), read_matrix(location)
            if has_tag.shape != (len(paths), len(tags)):
                raise InputError(
                    f"{location} is {has_tag.shape}, for {len(paths)} images and {len(tags)} words."
                )
            rows += [
                (path, list(tags[row > 0]), split == "test", "")
                for path, row in zip(paths, has_tag, strict=True)
            ]
        return TagTable(iter(rows), [])

    def vectors(self, descriptor: str) -> "InriaVectors":
        """The published files of one of the 15 descriptors, such as `dense-sift-bands`."""
        title = descriptor.replace("-bands", "-V3H1").title().replace("-", "")
        locations = []
        for split in _SPLITS:
            stem = f"{self.prefix}_{split}_{title}"
            found = [location for suffix in _TYPES if (location := Location(f"{stem}.{suffix}")).exists()]
            if not found:
                raise InputError(
                    f"There is no {stem} file ({', '.join(_TYPES)}). Name the descriptors that you have "
                    "with --descriptors, or give the images."
                )
            locations.append(found[0])
        return InriaVectors(self, tuple(locations))


@dataclass(frozen=True)
class InriaVectors:
    dataset: InriaSet
    locations: tuple[Location, ...]

    def paths(self) -> list[str]:
        paths, lengths = [], set()
        for split, location in zip(_SPLITS, self.locations, strict=True):
            listed, matrix = self.dataset.names(f"{split}_list"), read_matrix(location)
            lengths.add(matrix.shape[1])
            if len(matrix) != len(listed) or len(lengths) > 1:
                raise InputError(
                    f"{location} is {matrix.shape}, which fits neither its list nor the other split."
                )
            paths += listed
        return paths

    def stamp(self) -> int | None:
        return sum(location.stamp() for location in self.locations)

    def take(self, rows: Array) -> Array:
        train, test = map(read_matrix, self.locations)
        in_train = rows < len(train)
        taken = np.empty((len(rows), train.shape[1]))
        taken[in_train], taken[~in_train] = train[rows[in_train]], test[rows[~in_train] - len(train)]
        return taken
