"""A stored collection, from Python."""

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from tagprop import newcomers
from tagprop.audit import audit
from tagprop.collection.matching import PathMatcher
from tagprop.collection.table_formats import read_bytes
from tagprop.collection.vocabulary import tag_key
from tagprop.compiled import Array
from tagprop.errors import InputError, unknown
from tagprop.evaluation.measures import TAGS_PER_IMAGE, best_words
from tagprop.model import kernel
from tagprop.model.blocks import Neighbourhoods
from tagprop.model.calibration import remoteness
from tagprop.model.likelihood import log_sigmoid
from tagprop.places import Place, printable
from tagprop.settings import Settings, locate
from tagprop.store import history
from tagprop.store.proposals import require_share
from tagprop.store.snapshot import Snapshot
from tagprop.store.voter import Voter

if TYPE_CHECKING:
    import dask.array

_IMAGES_A_PASS = 512
_RUNS_SHOWN = 20


class StoredCollection:
    """The version of a store that was published when it was opened. Later runs do not change it.

    `settings` matter only where the store uses a descriptor function of your own, and must then name it.
    """

    def __init__(self, store: str | os.PathLike[str], settings: Settings | None = None) -> None:
        self._snapshot = Snapshot.published(locate(store))
        self._functions = settings.functions if settings else {}

    @property
    def version(self) -> int:
        return self._snapshot.manifest.version

    @property
    def vocabulary(self) -> list[str]:
        return list(self._snapshot.catalog.vocabulary)

    @property
    def paths(self) -> list[str]:
        """One path for each row of the arrays below. Identical copies share a row."""
        return self._snapshot.catalog.rows["path"].to_pylist()

    @property
    def descriptor_names(self) -> list[str]:
        return [descriptor.name for descriptor in self._snapshot.manifest.descriptors]

    def measures(self) -> dict[str, Any]:
        return measures_of(self._snapshot)

    def status(self) -> dict[str, Any]:
        snapshot, catalog = self._snapshot, self._snapshot.catalog
        ids = catalog.file_table["id"].to_numpy()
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
        model, catalog = self._snapshot.model(), self._snapshot.catalog
        for first in range(0, len(names), _IMAGES_A_PASS):
            batch = slice(first, first + _IMAGES_A_PASS)
            described = newcomers.describe(self._snapshot, self._functions, names[batch])
            described |= {name: matrix[batch] for name, matrix in given.items()}
            found = newcomers.neighbourhoods(self._snapshot, described)
            votes = Voter(self._snapshot).of_vectors(described, found)
            logits, chances = model.logits(votes), self._snapshot.probabilities(votes, remoteness(found))
            logits[chances < min_precision] = -np.inf
            for row, (name, words) in enumerate(zip(names[batch], best_words(logits, top), strict=True)):
                proposals[printable(name)] = [
                    {
                        "tag": catalog.vocabulary[word],
                        "score": float(expit(logits[row, word])),
                        "probability": float(chances[row, word]),
                    }
                    for word in words[np.isfinite(logits[row, words])]
                ]
        return proposals

    def search(self, tags: Sequence[str], top: int = 20, untagged: bool = False) -> list[dict[str, Any]]:
        """The images most likely to have all the tags: [{"path", "score", "tagged"}], best first.

        A tag that the owner gave a training image counts as certain, and `tagged` says that all of them
        were given. With `untagged`, training images are left out.
        """
        _require_positive(top)
        words = np.unique([self._word(tag) for tag in ([tags] if isinstance(tags, str) else tags)])
        if not len(words):
            raise InputError("Give at least one tag to search for.")
        catalog = self._snapshot.catalog
        chances = log_sigmoid(
            self._snapshot.model().logits(self._snapshot.votes().columns(words).toarray(), words)
        )[0]
        given = catalog.labels[:, words][catalog.ids].toarray()
        scores = np.where(given, 0, chances).sum(axis=1)
        rows = np.flatnonzero(~catalog.training) if untagged else np.arange(len(scores))
        if top < len(rows):
            rows = rows[scores[rows] >= np.partition(scores[rows], -top)[-top]]
        rows = rows[np.lexsort((-chances[rows].sum(axis=1), -scores[rows]))[:top]]
        paths = catalog.paths(catalog.ids[rows])
        return [
            {"path": printable(path), "score": float(np.exp(scores[row])), "tagged": bool(given[row].all())}
            for row in rows
            for path in paths[catalog.ids[row]]
        ][:top]

    def explain(self, image: str | os.PathLike[str], tag: str) -> dict[str, Any]:
        """The neighbours that gave an image its score for a tag, each with its share of the vote.

        `image` is a path in the collection, or any image file. A training image does not vote for itself.
        """
        snapshot, word = self._snapshot, self._word(tag)
        model, catalog = snapshot.model(), snapshot.catalog
        found, votes = self._votes_of(os.fspath(image))
        ids, weights = found.ids[0], model.neighbour_weights(found, catalog.labels)[0]
        weights = np.where((ids >= 0) & catalog.labels[ids][:, [word]].toarray().ravel(), weights, 0)
        paths, vote = catalog.paths(ids[weights > 0]), float(votes[0, word])
        by_neighbours = (1 - kernel.SHARE) * float(weights.sum()) if model.variant.kernel else vote
        return {
            "tag": catalog.vocabulary[word],
            "score": float(expit(model.logits(votes[0, word], word))),
            "probability": float(snapshot.probabilities(votes, remoteness(found))[0, word]),
            "vote": vote,
            "inputs": {"neighbours": by_neighbours, "regression": max(vote - by_neighbours, 0.0)},
            "background_score": float(expit(model.logits(np.zeros(()), word))),
            "neighbours": [
                {"path": printable(paths[ids[rank]][0]), "share": float(weights[rank] / weights.sum())}
                for rank in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
            ],
        }

    def audit(self, top: int = 20) -> dict[str, list[dict[str, Any]]]:
        """Training images' likeliest "missing" and "wrong" tags: [{"path", "tag", "probability"}]."""
        _require_positive(top)
        return audit(self._snapshot, top)

    def _votes_of(self, image: str) -> tuple[Neighbourhoods, Array]:
        snapshot, catalog, place = self._snapshot, self._snapshot.catalog, Place(locate(image))
        if place.exists():
            content = hashlib.sha256(read_bytes(place)).hexdigest()
            if content not in catalog.contents:
                described = newcomers.checked_vectors(snapshot, {}, 1) | newcomers.describe(
                    snapshot, self._functions, [image]
                )
                found = newcomers.neighbourhoods(snapshot, described)
                return found, Voter(snapshot).of_vectors(described, found)
        else:
            contents = {file.path: file.content for file in catalog.files() if file.id >= 0}
            if (path := PathMatcher(contents, snapshot.manifest.settings["images"]).match(image)) is None:
                raise InputError(f"{printable(image)} is neither a file nor an image of the collection.")
            content = contents[path]
        rows = np.array([catalog.contents.index(content)])
        found = snapshot.neighbourhoods(rows, snapshot.summary("model")["count"])
        return found, Voter(snapshot).of_rows(rows, found).toarray()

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
        blocks = [rows[ids.chunking.block(index)] for index in range(len(ids.chunking))]
        return (
            _lazy(partial(_read_neighbour_rows, self._snapshot), blocks, ids.take(rows[:0])),
            _lazy(partial(_read_distances, self._snapshot), blocks, distances.take(rows[:0])),
        )

    def _word(self, tag: str) -> int:
        key = tag_key(tag)
        if key not in self._word_numbers:
            raise unknown("tag", tag, self.vocabulary)
        return self._word_numbers[key]

    @cached_property
    def _word_numbers(self) -> dict[str, int]:
        numbers = {tag_key(word): number for number, word in enumerate(self.vocabulary)}
        synonyms = self._snapshot.manifest.settings["synonyms"].items()
        return {
            tag_key(alias): numbers[tag_key(tag)] for alias, tag in synonyms if tag_key(tag) in numbers
        } | numbers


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
