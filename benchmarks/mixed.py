"""Large synthetic collections that are mixed from the real embeddings of Corel and Flickr.

A synthetic image lies between a real one and one of its neighbours, and is then moved by the differences
between other real neighbours. So it varies as real images do, in all of their directions. Its tags are drawn
from those of the two images.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .common import DATA

ENCODER = "siglip-base-patch16-224"
TAGGED_SHARE = 0.5
_NEIGHBOURS, _DIFFERENCES, _SPREAD = 20, 8, 0.55
_ROWS_A_STEP = 8192


def _unit(vectors: Any) -> Any:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def path_of(row: int) -> str:
    return f"{row // 1000:04}/IMG_{row:08}.jpg"


def _embeddings() -> tuple[list[Any], Any]:
    files = [np.load(DATA / f"embeddings/{name}.npz") for name in ("corel5k", "flickr")]
    return files, _unit(np.vstack([file[ENCODER] for file in files]).astype(np.float32))


@cache
def directions(length: int) -> Any:
    """The embeddings' first principal directions, as columns."""
    return np.linalg.svd(_embeddings()[1], full_matrices=False)[2][:length].T


@cache
def real(length: int) -> tuple[Any, Any, Any, list[str]]:
    """The vectors in those directions, their neighbours, their tags and the tags' names."""
    files, vectors = _embeddings()
    vectors = _unit(vectors @ directions(length))
    names = sorted({str(word) for file in files for word in file["words"]})
    tags = np.vstack([file["tags"] @ (file["words"][:, None] == np.array(names)) for file in files])
    return vectors, np.argsort(-vectors @ vectors.T, axis=1)[:, 1 : _NEIGHBOURS + 1], tags, names


def draw(random: Any, n_images: int, length: int) -> tuple[Any, Any]:
    """The vectors, and images × tags."""
    vectors, neighbours, tags, _ = real(length)

    def pairs() -> tuple[Any, Any]:
        first = random.integers(len(vectors), size=n_images)
        return first, neighbours[first, random.integers(_NEIGHBOURS, size=n_images)]

    (first, second), share = pairs(), random.random((n_images, 1), np.float32) / 2
    mixed = (1 - share) * vectors[first] + share * vectors[second]
    for _ in range(_DIFFERENCES):
        mixed += np.float32(_SPREAD / _DIFFERENCES**0.5) * np.subtract(*vectors[np.stack(pairs())])
    chances = (1 - share) * tags[first] + share * tags[second]
    return _unit(mixed), random.random(chances.shape, np.float32) < chances


def likeness(vectors: Any, n_queries: int = 500) -> dict[str, float]:
    """What makes vectors hard to search: how many directions count, and how little neighbours stand out."""
    variances = np.linalg.eigvalsh(np.cov(vectors[:50_000].T))[::-1]
    queries = vectors[:: len(vectors) // n_queries][:n_queries]
    distances = np.sort(1 - queries @ vectors.T, axis=1)
    return {
        "directions_for_90_per_cent": int(np.searchsorted(np.cumsum(variances) / variances.sum(), 0.9)) + 1,
        **{f"neighbour_{rank}": float(distances[:, rank].mean() / distances.mean()) for rank in (1, 200)},
    }


class Collection:
    """Its vectors and its table, in a folder. It has no test split, as an owner's archive has none."""

    def __init__(self, folder: Path, length: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.length, self._random = length, np.random.default_rng(0)
        self._vectors, self._table = folder / "embedding.npy", folder / "tags.csv"
        self._batches: list[Any] = []
        self.tags: list[str] = []

    def add(self, n_images: int, tagged_share: float = TAGGED_SHARE) -> None:
        names = np.array(real(self.length)[3])
        for first in range(0, n_images, _ROWS_A_STEP):
            vectors, tags = draw(self._random, min(_ROWS_A_STEP, n_images - first), self.length)
            tags &= self._random.random((len(tags), 1)) < tagged_share
            self._batches.append(vectors)
            self.tags += [";".join(names[row]) for row in tags]

    def add_copies(self, n_copies: int, noise: float) -> None:
        """Add untagged near-copies of the first images. `noise` is the length by which each is moved."""
        moves = _unit(self._random.standard_normal((n_copies, self.length), np.float32))
        self._batches.append(_unit(np.concatenate(self._batches)[:n_copies] + noise * moves))
        self.tags += [""] * n_copies

    def tag_five(self) -> None:
        """Tag five untagged images, which lie far apart in the table."""
        untagged = [row for row, tags in enumerate(self.tags) if not tags]
        for row in untagged[:: len(untagged) // 5][:5]:
            self.tags[row] = "sky"

    def save(self) -> None:
        paths = list(map(path_of, range(len(self.tags))))
        np.save(self._vectors, np.concatenate(self._batches))
        self._vectors.with_suffix(".txt").write_text("\n".join(paths))
        lines = (f"{path},{tags}" for path, tags in zip(paths, self.tags, strict=True) if tags)
        self._table.write_text("\n".join(["path,tags", *lines]))

    @property
    def flags(self) -> list[Any]:
        return ["--descriptors", "none", "--vectors", f"{self._vectors}:cosine", "--tags", self._table]
