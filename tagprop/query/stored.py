"""A stored collection, from Python."""

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tagprop.collection.matching import PathMatcher
from tagprop.collection.table_formats import read_bytes
from tagprop.compiled import Array
from tagprop.errors import InputError, unknown
from tagprop.evaluation.measures import TAGS_PER_IMAGE
from tagprop.heads.voter import Voter
from tagprop.query import newcomers
from tagprop.query.audit import audit
from tagprop.query.explanations import Scored
from tagprop.query.proposals import require_share
from tagprop.query.rankings import Rankings
from tagprop.query.review import Review
from tagprop.settings import Settings, locate
from tagprop.store import history
from tagprop.store.locations import Location, printable
from tagprop.store.snapshot import Snapshot

if TYPE_CHECKING:
    import dask.array

_IMAGES_A_PASS = 512
_RUNS_SHOWN = 20


class StoredCollection:
    """The version of a store that was published when it was opened. Later runs do not change it, but the
    owner's decisions count as soon as they are made.

    `settings` matter only where the store uses a descriptor function of your own, and must then name it, or
    where the decisions have moved.
    """

    def __init__(self, store: str | os.PathLike[str], settings: Settings | None = None) -> None:
        self._snapshot = Snapshot.published(locate(store))
        self._functions = settings.functions if settings else {}
        self._review = Review(self._snapshot, settings)

    @property
    def version(self) -> int:
        return self._snapshot.manifest.version

    @property
    def vocabulary(self) -> list[str]:
        return list(self._snapshot.catalog.vocabulary)

    @property
    def paths(self) -> list[str]:
        """One path for each row of the arrays below. Identical copies share a row."""
        return self._snapshot.catalog.row_paths.to_pylist()

    @property
    def descriptor_names(self) -> list[str]:
        return [descriptor.name for descriptor in self._snapshot.manifest.descriptors]

    def measures(self) -> dict[str, Any]:
        return measures_of(self._snapshot)

    def status(self) -> dict[str, Any]:
        snapshot, catalog = self._snapshot, self._snapshot.catalog
        ids = catalog.file_ids
        runs = [record.model_dump() for record in history.past_runs(snapshot.store, _RUNS_SHOWN)]
        finished = [run for run in runs if run["version"]]
        return {
            "version": self.version,
            "versions": snapshot.store.versions(),
            "images": int(np.count_nonzero(ids >= 0)),
            "tagged": int(np.isin(ids, catalog.ids[catalog.complete]).sum()),
            "training": len(catalog.reference_ids),
            "test": int(catalog.test.sum()),
            "words": len(catalog.vocabulary),
            "skipped": catalog.skipped(),
            "measures": self.measures(),
            "reliability": snapshot.summary("reliability"),
            "search_loss": snapshot.summary("search_loss") if snapshot.manifest.search_loss else None,
            "settings": snapshot.manifest.settings,
            "last_run": (finished or runs)[-1] if runs else None,
            "runs": runs,
        }

    def annotate(
        self,
        images: Sequence[str | os.PathLike[str]],
        top: int = TAGS_PER_IMAGE,
        vectors: dict[str, Array] | None = None,
        min_precision: float = 0,
    ) -> dict[str, list[dict[str, Any]]]:
        """The best tags of any image files: {path: [{"tag", "score", "probability"}]}.

        Only tags whose probability is at least `min_precision` are given.
        Where the store uses ready-made vectors, `vectors` gives a matrix of each kind, a row an image.
        """
        if isinstance(images, str | os.PathLike):
            images = [images]
        _require_positive(top)
        require_share(min_precision)
        names, proposals = [os.fspath(image) for image in images], {}
        given = newcomers.checked_vectors(self._snapshot, vectors or {}, len(names))
        for first in range(0, len(names), _IMAGES_A_PASS):
            batch = slice(first, first + _IMAGES_A_PASS)
            described, hashes = newcomers.describe(self._snapshot, self._functions, names[batch], _read)
            described |= {name: matrix[batch] for name, matrix in given.items()}
            scored = Scored.of_newcomers(self._snapshot, self._voter, described)
            rejected = self._review.rejected(hashes)
            for image, name in enumerate(names[batch]):
                words = scored.best(image, top, min_precision, rejected.get(image, []))
                proposals[printable(name)] = [scored.scores(image, word) for word in words]
        return proposals

    def search(self, tags: Sequence[str], top: int = 20, untagged: bool = False) -> list[dict[str, Any]]:
        """The images most likely to have all the tags: [{"path", "score", "tagged"}], best first.

        A tag that the owner gave a training image, or accepted, counts as certain, and `tagged` says that
        all of them were. With `untagged`, training images are left out.
        """
        _require_positive(top)
        words = np.unique([self._review.word(tag) for tag in ([tags] if isinstance(tags, str) else tags)])
        if not len(words):
            raise InputError("Give at least one tag to search for.")
        rows, scores, given, _ = self._rankings.search(words, self._review.current(), top, untagged)
        paths = self._snapshot.catalog.paths(self._snapshot.catalog.ids[rows])
        return [
            {"path": printable(path), "score": float(score), "tagged": bool(own.all())}
            for copies, score, own in zip(paths.values(), scores, given, strict=True)
            for path in copies
        ][:top]

    def explain(self, image: str | os.PathLike[str], tag: str) -> dict[str, Any]:
        """The neighbours that gave an image its score for a tag, each with its share of the vote.

        `image` is a path in the collection, or any image file. A training image does not vote for itself.
        """
        word = self._review.word(tag)
        return self._scored(os.fspath(image)).explain(word)

    def audit(self, top: int = 20) -> dict[str, list[dict[str, Any]]]:
        """Training images' likeliest "missing" and "wrong" tags: [{"path", "tag", "probability"}]."""
        _require_positive(top)
        return audit(self._snapshot, top, self._review.current())

    def _scored(self, image: str) -> Scored:
        snapshot, catalog = self._snapshot, self._snapshot.catalog
        if Location(locate(image)).exists():
            rows = catalog.rows_of([hashlib.sha256(_read(image)).hexdigest()])
            if not rows:
                newcomers.checked_vectors(snapshot, {}, 1)
                described, _ = newcomers.describe(snapshot, self._functions, [image], _read)
                return Scored.of_newcomers(snapshot, self._voter, described)
        elif not (rows := catalog.rows_at([printable(image)])):
            matcher = PathMatcher(
                (file.path for file in catalog.files() if file.id >= 0), snapshot.manifest.settings["images"]
            )
            if (path := matcher.match(image)) is None:
                raise InputError(f"{printable(image)} is neither a file nor an image of the collection.")
            rows = catalog.rows_at([printable(path)])
        return Scored.of_row(snapshot, self._voter, *rows.values())

    def descriptor(self, name: str) -> "dask.array.Array":
        """Rows × dimensions, read when computed. Histograms are counts."""
        if name not in self.descriptor_names:
            raise unknown("descriptor", name, self.descriptor_names)
        index, reader = self.descriptor_names.index(name), self._snapshot.descriptors()
        ids = self._snapshot.catalog.ids
        return _lazy(
            partial(_read_descriptor, self._snapshot, index),
            list(reader.blocks(ids)),
            reader.read(ids[:0], index),
        )

    def neighbourhoods(self) -> tuple["dask.array.Array", "dask.array.Array"]:
        """Each row's neighbours as row numbers (rows × K, −1 in empty places), and their normalised
        distances (rows × K × descriptors)."""
        ids, distances = (self._snapshot.array("neighbours", name) for name in ("ids", "distances"))
        rows = np.arange(ids.chunking.rows)
        blocks = [rows[ids.chunking.row_range(index)] for index in range(len(ids.chunking))]
        return (
            _lazy(partial(_read_neighbour_rows, self._snapshot), blocks, ids.take(rows[:0])),
            _lazy(partial(_read_distances, self._snapshot), blocks, distances.take(rows[:0])),
        )

    @cached_property
    def _rankings(self) -> Rankings:
        return Rankings(self._snapshot)

    @cached_property
    def _voter(self) -> Voter:
        return Voter(self._snapshot)


def _read(name: str) -> bytes:
    return read_bytes(Location(locate(name)))


def measures_of(snapshot: Snapshot) -> dict[str, Any]:
    summary = snapshot.summary("evaluation")
    return {
        **summary["measures"],
        **{key: summary[key] for key in ("measured_on", "images", "near_duplicates", "intervals")},
    }


def _require_positive(top: int) -> None:
    if top < 1:
        raise InputError(f"`top` must be at least 1, and is {top}.")


def _read_descriptor(snapshot: Snapshot, index: int, ids: Array) -> Array:
    return snapshot.descriptors().read(ids, index)


def _read_neighbour_rows(snapshot: Snapshot, rows: Array) -> Array:
    ids = snapshot.array("neighbours", "ids").take(rows)
    return np.where(ids < 0, ids, np.searchsorted(snapshot.catalog.ids, ids).astype(ids.dtype))


def _read_distances(snapshot: Snapshot, rows: Array) -> Array:
    return snapshot.array("neighbours", "distances").take(rows)


def _lazy(read: Any, blocks: list[Array], empty: Array) -> "dask.array.Array":
    import dask.array

    keys = dask.array.from_array(np.concatenate(blocks), chunks=(tuple(map(len, blocks)),))
    tail = [(size,) for size in empty.shape[1:]]
    return keys.map_blocks(
        read, chunks=(*keys.chunks, *tail), new_axis=list(range(1, empty.ndim)), meta=empty
    )
