"""A stored collection, from Python and from the command line."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tagprop.catalog.decisions.log import OwnersAction
from tagprop.collection.files import sha256_of
from tagprop.collection.table_formats import read_bytes
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.evaluation.measures import TAGS_PER_IMAGE
from tagprop.query.answers import Answers, require_positive
from tagprop.query.arrays import lazy_descriptor, lazy_neighbourhoods
from tagprop.query.explanations import Scored
from tagprop.query.proposals import require_share
from tagprop.query.status import measures_of, status_of
from tagprop.settings import Settings, locate
from tagprop.store.locations import Location, printable
from tagprop.store.snapshot import Snapshot

if TYPE_CHECKING:
    import dask.array


class StoredCollection:
    """The version of a store that was published when it was opened. Later runs do not change it, but the
    owner's decisions count as soon as they are made.

    `settings` matter only where the store uses a descriptor function of your own, and must then name it, or
    where the decisions have moved.
    """

    def __init__(self, store: str | os.PathLike[str], settings: Settings | None = None) -> None:
        self._snapshot = Snapshot.published(locate(store))
        self._answers = Answers(self._snapshot, settings)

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

    @property
    def probability_statement(self) -> str:
        """A sentence on what the probabilities rest on."""
        return self._answers.probabilities.statement

    def measures(self) -> dict[str, Any]:
        return measures_of(self._snapshot)

    def status(self) -> dict[str, Any]:
        return status_of(self._answers)

    def annotate(
        self,
        images: Sequence[str | os.PathLike[str]],
        top: int = TAGS_PER_IMAGE,
        vectors: dict[str, Array] | None = None,
        min_precision: float = 0,
    ) -> dict[str, list[dict[str, Any]]]:
        """The best tags of any image files: {path: [{"tag", "score", "probability", "basis"}]}.

        Only tags whose probability is at least `min_precision` are given.
        Where the store uses ready-made vectors, `vectors` gives a matrix of each kind, a row an image.
        """
        require_positive(top)
        require_share(min_precision)
        names = [
            os.fspath(image) for image in ([images] if isinstance(images, str | os.PathLike) else images)
        ]
        return {
            printable(name): scored.proposals(top, min_precision)
            for name, scored in zip(names, self._answers.scored_files(names, _read, vectors), strict=True)
        }

    def search(self, tags: Sequence[str], top: int = 20, untagged: bool = False) -> list[dict[str, Any]]:
        """The images most likely to have all the tags: [{"path", "score", "tagged"}], best first.

        A tag that the owner gave a training image, or accepted, counts as certain, and `tagged` says that
        all of them were. With `untagged`, training images are left out. A name also stands for all the
        tags below it in a hierarchy.
        """
        found = self._answers.search([tags] if isinstance(tags, str) else tags, top, untagged)
        paths = self._snapshot.catalog.paths(found.rows)
        return [
            {"path": printable(path), "score": float(score), "tagged": bool(given.all())}
            for copies, score, given in zip(paths, found.scores, found.given, strict=True)
            for path in copies
        ][:top]

    def explain(self, image: str | os.PathLike[str], tag: str) -> dict[str, Any]:
        """The neighbours that gave an image its score for a tag, each with its share of the vote.

        `image` is a path in the collection, or any image file. A training image does not vote for itself.
        """
        tag_id = self._answers.review.tag_id(tag)
        return self._scored(os.fspath(image)).explain(tag_id)

    def audit(self, top: int = 20) -> dict[str, list[dict[str, Any]]]:
        """Training images' likeliest "missing" and "wrong" tags: [{"path", "tag", "probability"}]."""
        return self._answers.audit(top)

    def checks(self, count: int = 50) -> list[dict[str, Any]]:
        """A sample of proposals, whose answers set the probabilities: [{"path", "tag", "probability"}].

        Answer them from the first on, with `decide`. The same ones come back until they are answered.
        """
        return self._answers.checks(count)

    def decide(self, choices: Iterable[tuple[str | os.PathLike[str], str | None, OwnersAction]]) -> None:
        """Record all of the choices or none. Each is a path in the collection, a tag and an action.

        "accept", "reject" and "clear" need a tag, and "done" and "reopen" take None.
        """
        self._answers.decide_at([(os.fspath(path), tag, action) for path, tag, action in choices])

    def descriptor(self, name: str) -> "dask.array.Array":
        """One descriptor as rows × dimensions, read when computed. Histograms are counts."""
        return lazy_descriptor(self._snapshot, name)

    def neighbourhoods(self) -> tuple["dask.array.Array", "dask.array.Array"]:
        """Each row's neighbours as row numbers (rows × K, −1 in empty places), and their normalised
        distances (rows × K × descriptors)."""
        return lazy_neighbourhoods(self._snapshot)

    def _scored(self, image: str) -> Scored:
        if Location(locate(image)).exists():
            data = _read(image)
            rows = self._snapshot.catalog.rows_of([sha256_of(data)])
            if not rows:
                return next(self._answers.scored_files([image], lambda _: data))
            return self._answers.scored(*rows.values())
        if (row := self._answers.row_at(image)) is None:
            raise InputError(f"{printable(image)} is neither a file nor an image of the collection.")
        return self._answers.scored(row)


def _read(name: str) -> bytes:
    return read_bytes(Location(locate(name)))
