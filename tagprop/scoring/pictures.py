"""Some images as the pictures that they hold. A photo is one, and a film has one for each of its scenes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from tagprop.compiled import Array, Vectors
from tagprop.features.regions import frame_type
from tagprop.model.regions import Regions
from tagprop.scoring.neighbour_search import Read
from tagprop.store.arrays import ranges
from tagprop.store.manifest import CROPS, FRAMES, REGIONS, Manifest, text_descriptor
from tagprop.store.segments import Which


def regions_of(manifest: Manifest, read: Read) -> Regions | None:
    """Each image's regions, with those of its crops or of all its frames. None if the version has none."""
    if not (kind := manifest.item(REGIONS)):
        return None
    rows = read(REGIONS) + read(CROPS) if manifest.item(CROPS) else read(REGIONS)
    return Regions.of_images(rows.tolist(), kind.length)


@dataclass(frozen=True)
class Pictures:
    """`read_images` reads `n_images` images. Without stored frames, a film counts as one picture."""

    manifest: Manifest
    read_images: Read
    n_images: int

    @cached_property
    def counts(self) -> Array:
        """The number of each image's pictures."""
        return np.maximum(self._n_frames, 1)

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def regions(self) -> Regions | None:
        regions = regions_of(self.manifest, self._read_once)
        return regions.by_frame() if regions and self._n_frames.any() else regions

    @property
    def times(self) -> Array:
        """Each picture's seconds into its film, and NaN for a photo."""
        times = np.full(self.counts.sum(), np.nan)
        times[self._are_frames] = self._frames["time"]
        return times

    def read(self, which: Which) -> Vectors:
        """Pictures × length. A descriptor that is not stored for frames gives each the film's own vector."""
        vectors = self._read_once(which)
        if not self._n_frames.any():
            return vectors
        vectors = np.repeat(vectors, self.counts, axis=0)
        if columns := self._columns.get(which):
            vectors[self._are_frames] = self._frames["vectors"][:, columns]
        return vectors

    def items(self, name: str) -> Array:
        """The stored rows of a kind of item, one for each image."""
        return self._read_once(name)

    def only(self, images: Array) -> "Pictures":
        return Pictures(self.manifest, lambda which: self._read_once(which)[images], len(images))

    def of_images(self, images: Array) -> Array:
        """The positions of some images' pictures."""
        return ranges(self.starts[images], self.counts[images])

    def starts_of(self, images: Array) -> Array:
        """Where each of some images begins among their pictures."""
        return np.cumsum(self.counts[images]) - self.counts[images]

    def in_passes(self, max_pictures: int) -> Iterator[Array]:
        """The positions of the images, with about so many pictures at a time."""
        passes = self.starts // max_pictures
        yield from np.split(np.arange(self.n_images), np.flatnonzero(np.diff(passes)) + 1)

    @cached_property
    def _read_once(self) -> Read:
        return cache(self.read_images)

    @cached_property
    def _rows(self) -> list[bytes]:
        return self._read_once(FRAMES).tolist() if self.manifest.item(FRAMES) else []

    @property
    def _frame_type(self) -> np.dtype:
        kind = self.manifest.item(FRAMES)
        return frame_type(kind.length if kind else 0)

    @cached_property
    def _n_frames(self) -> Array:
        if not self._rows:
            return np.zeros(self.n_images, int)
        return np.fromiter(map(len, self._rows), int) // self._frame_type.itemsize

    @cached_property
    def _frames(self) -> Array:
        return np.frombuffer(b"".join(self._rows), self._frame_type)

    @property
    def _are_frames(self) -> Array:
        return np.repeat(self._n_frames > 0, self.counts)

    @cached_property
    def _columns(self) -> dict[Which, slice]:
        """Where a frame's numbers hold each descriptor of the encoder that reads text."""
        descriptors, columns, start = self.manifest.descriptors, dict[Which, slice](), 0
        config_hash = descriptors[text_descriptor(descriptors) or 0].config_hash
        for position, descriptor in enumerate(descriptors):
            if descriptor.config_hash == config_hash:
                columns[position] = slice(start, start := start + descriptor.length)
        return columns
