"""The items that an encoder gives an image besides its vectors: regions, a film's frames, and crops."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from tagprop.compiled import Array
from tagprop.features.encoders.protocol import RegionEncoder, RegionNetwork
from tagprop.features.encoders.registry import ENCODERS
from tagprop.model.regions import BOX_STEPS, record_type
from tagprop.settings import Remembered
from tagprop.sources.decoding.contents import Pictures
from tagprop.store.arrays import ragged
from tagprop.store.manifest import CROPS, FRAMES, REGIONS, Descriptor, text_descriptor
from tagprop.store.records import fingerprint

N_REGIONS, N_REGIONS_OF_A_CROP = 20, 10
CROP_SCALE = 2.4  # The crops are cut from an image that is so many times as large as the encoder's.

_CROP_FRACTION = 0.6
_PANORAMA, _MAX_TILES, _TILE_OVERLAP = 2, 6, 1.2

Load = Callable[[], RegionNetwork]


def plan_regions(settings: Remembered, descriptors: Sequence[Descriptor]) -> list[Descriptor]:
    """The kinds of item that the setting `detail` asks of the encoder that reads text, if it has regions."""
    if (position := text_descriptor(descriptors)) is None or settings.detail == "low":
        return []
    whole = descriptors[position].changed(scale=None)
    if not isinstance(encoder := ENCODERS[whole.source], RegionEncoder):
        return []
    of_regions, of_crops = (
        fingerprint(name, whole.config_hash, encoder.regions_version) for name in (REGIONS, CROPS)
    )
    n_numbers = sum(other.length for other in descriptors if other.config_hash == whole.config_hash)
    return [
        whole.changed(name=REGIONS, config_hash=of_regions),
        whole.changed(name=FRAMES, config_hash=of_regions, length=n_numbers),
        *([whole.changed(name=CROPS, config_hash=of_crops)] if settings.detail == "high" else []),
    ]


@cache
def frame_type(n_numbers: int) -> np.dtype:
    """A stored frame. `vectors` has those of all the encoder's descriptors, one after the other."""
    return np.dtype([("time", "<f4"), ("vectors", "<f2", n_numbers)])


def describe_photos(network: Load, images: Sequence[Array]) -> Mapping[str, Array]:
    """The regions, with the encoder's own descriptors, which come from the same pass."""
    return {**network().embed(images, N_REGIONS), FRAMES: ragged([b""] * len(images))}


def describe_film(network: Load, length: int, film: Pictures) -> Mapping[str, Array]:
    """As `describe_photos`, for one film. The film's own descriptors are the means of its frames'."""
    by_name = dict(network().embed(film.pixels, N_REGIONS))
    regions = [_records(row, length) for row in by_name.pop(REGIONS)]
    for number, records in enumerate(regions):
        records["picture"] = number
    vectors = np.hstack(list(by_name.values()))
    frames = np.array(list(zip(film.times, vectors, strict=True)), frame_type(vectors.shape[1]))
    means = {name: values.mean(axis=0, keepdims=True) for name, values in by_name.items()}
    return means | {REGIONS: ragged([np.concatenate(regions).tobytes()]), FRAMES: ragged([frames.tobytes()])}


def describe_crops(network: Load, length: int, images: Sequence[Array]) -> Mapping[str, Array]:
    """The regions of each image's crops, with their boxes as fractions of the whole image."""
    rows = []
    for rgb in images:
        sides = np.tile(rgb.shape[1::-1], 2)
        boxes = np.round(crop_boxes(*sides[:2]) * sides).astype(int)
        found = network().embed([rgb[y0:y1, x0:x1] for x0, y0, x1, y1 in boxes], N_REGIONS_OF_A_CROP)
        regions = [_records(row, length) for row in found[REGIONS]]
        for records, (start, end) in zip(regions, (boxes / sides).reshape(-1, 2, 2), strict=True):
            records["box"] = np.round(
                BOX_STEPS * np.tile(start, 2) + records["box"] * np.tile(end - start, 2)
            )
        rows.append(np.concatenate(regions).tobytes())
    return {CROPS: ragged(rows)}


def crop_boxes(width: int, height: int) -> Array:
    """The four corners of a photo, or a row of tiles along a panorama: crops × 4, as fractions.

    >>> crop_boxes(900, 300).round(2).tolist()
    [[0.0, 0.0, 0.4, 1.0], [0.3, 0.0, 0.7, 1.0], [0.6, 0.0, 1.0, 1.0]]
    """
    if (ratio := max(width, height) / min(width, height)) <= _PANORAMA:
        starts = (0, 1 - _CROP_FRACTION)
        return np.array([[x, y, x + _CROP_FRACTION, y + _CROP_FRACTION] for y in starts for x in starts])
    n_tiles = min(int(np.ceil(ratio)), _MAX_TILES)
    extent = _TILE_OVERLAP / n_tiles
    tiles = np.array([[start, 0, start + extent, 1] for start in np.linspace(0, 1 - extent, n_tiles)])
    return tiles if width > height else tiles[:, [1, 0, 3, 2]]


def _records(row: bytes, length: int) -> Array:
    return np.frombuffer(row, record_type(length)).copy()
