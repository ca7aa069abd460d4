"""Every question that the page, the command line and Python ask of one version of a store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from tagprop.catalog.decisions.log import Decision, OwnersAction
from tagprop.collection import images
from tagprop.collection.files import sha256_of
from tagprop.collection.matching import PathMatcher
from tagprop.collection.spelling import tag_key
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.heads.head import Head
from tagprop.heads.registry import open_head
from tagprop.query import newcomers
from tagprop.query.audit import audit
from tagprop.query.explanations import Scored
from tagprop.query.proposals import Proposals, require_share
from tagprop.query.rankings import Found, Queue, Rankings
from tagprop.query.review import Review
from tagprop.settings import Settings
from tagprop.store.artifacts.catalog import Reviewed
from tagprop.store.locations import Location, printable
from tagprop.store.snapshot import Snapshot

MOST_ROWS_OF_ALL = 50_000_000
_IMAGES_A_PASS = 512


class NotFound(InputError):
    pass


class Answers:
    """The version stays as it was opened, and the owner's decisions count as soon as they are made.

    An image is named by its row in the catalog, which `row_of` and `row_at` give.
    """

    def __init__(self, snapshot: Snapshot, settings: Settings | None = None) -> None:
        self.snapshot, self.review = snapshot, Review(snapshot, settings)
        self.catalog = snapshot.catalog
        self._functions = settings.functions if settings else {}

    def row_of(self, sha256: str) -> int:
        if not (rows := self.catalog.rows_of([sha256])):
            raise NotFound("The published version has no such image. It may have been edited or deleted.")
        return rows[sha256]

    def row_at(self, written: str) -> int | None:
        """The row at a path in the collection, as a person would write it."""
        if not (rows := self.catalog.rows_at([printable(written)])):
            paths = (file.path for file in self.catalog.files() if file.id >= 0)
            path = PathMatcher(paths, self.snapshot.manifest.settings["images"]).match(written)
            rows = self.catalog.rows_at([printable(path)] if path else [])
        return next(iter(rows.values()), None)

    def spelt(self, tag: str) -> str:
        return self.catalog.vocabulary[self.review.tag_id(tag)]

    def tags(self, containing: str, limit: int) -> list[str]:
        """Tags for completion: those that start with the text come first, and then the most used."""
        text = tag_key(containing)
        found = [(not key.startswith(text), tag) for key, tag in self._tags_by_use if text in key]
        return [tag for _, tag in sorted(found, key=lambda entry: entry[0])[:limit]]

    def search(self, tags: Sequence[str], top: int, untagged: bool) -> Found:
        require_positive(top)
        tag_ids = np.unique([self.review.tag_id(tag) for tag in tags])
        if not len(tag_ids):
            raise InputError("Give at least one tag to search for.")
        return self._rankings.search(tag_ids, self.review.current(), top, untagged)

    def hits(self, tags: Sequence[str], untagged: bool, offset: int, limit: int) -> dict[str, Any]:
        """A page of `search`, with each image's tags and the probabilities of the wanted ones it lacks."""
        found, page = self.search(tags, offset + limit + 1, untagged), slice(offset, offset + limit)
        chances = self._rankings.probabilities(found.votes[page], found.rows[page, None], found.tag_ids)
        results, reviewed = [], self.review.current()
        for row, score, row_chances in zip(found.rows[page], found.scores[page], chances, strict=True):
            owner_tags = self._names(self._owner_tag_ids(row, reviewed))
            wanted = zip(self._names(found.tag_ids), row_chances.tolist(), strict=True)
            proposed = {tag: chance for tag, chance in wanted if tag not in owner_tags}
            results.append({**self._picture(row), "score": score, "tags": owner_tags, "proposed": proposed})
        return {"results": results, "more": len(found.rows) > page.stop}

    def queue(self, tag: str, queue: Queue, offset: int, limit: int) -> dict[str, Any]:
        """A page of the images that await a decision on one tag."""
        reviewed, page = self.review.current(), slice(offset, offset + limit)
        rows, chances = self._rankings.queue(self.review.tag_id(tag), queue, reviewed)
        results = [
            {
                **self._picture(row),
                "probability": chance,
                "tags": self._names(self._owner_tag_ids(row, reviewed)),
            }
            for row, chance in zip(rows[page], chances[page], strict=True)
        ]
        return {"tag": self.spelt(tag), "total": len(rows), "results": results}

    def scored(self, row: int) -> Scored:
        """A stored image. Neither its own tags nor its rejected ones are proposed."""
        reviewed = self.review.current()
        barred = [*self._owner_tag_ids(row, reviewed), *reviewed.rejected[[row]].indices]
        [scored] = Scored.each_of(self._head, self._head.images(np.array([row])), [barred])
        return scored

    def scored_files(
        self, names: Sequence[str], read: Callable[[str], bytes], vectors: Mapping[str, Array] | None = None
    ) -> Iterator[Scored]:
        """Any image files, with `vectors` where the store has ready-made ones."""
        given = newcomers.checked_vectors(self.snapshot, vectors or {}, len(names))
        for first in range(0, len(names), _IMAGES_A_PASS):
            batch = slice(first, first + _IMAGES_A_PASS)
            described, sha256s = newcomers.describe(self.snapshot, self._functions, names[batch], read)
            described |= {name: matrix[batch] for name, matrix in given.items()}
            barred = self.review.rejected(sha256s) or [[]] * len(names[batch])
            yield from Scored.each_of(self._head, newcomers.as_images(self._head, described), barred)

    def details(self, row: int, top: int) -> dict[str, Any]:
        """An image's tags and decisions, and its proposals with their reasons."""
        reviewed, catalog = self.review.current(), self.catalog
        return {
            **self._picture(row),
            **self.scored(row).with_reasons(top),
            "paths": list(map(printable, catalog.paths([row])[0])),
            "tags": self._names(self._owner_tag_ids(row, reviewed)),
            "accepted": self._names(reviewed.accepted[[row]].indices),
            "rejected": self._names(reviewed.rejected[[row]].indices),
            "tagged": bool(catalog.tagged[row]),
            "test": bool(catalog.test[row]),
            "done": bool(reviewed.done[row]),
        }

    def audit(self, top: int) -> dict[str, list[dict[str, Any]]]:
        require_positive(top)
        return audit(self._head, top, self.review.current())

    def proposals(self, top: int | None, include_tagged: bool, min_precision: float) -> Proposals:
        """Every image's proposals, as tables. A `top` of None is every tag."""
        require_share(min_precision)
        n_tags = len(self.catalog.vocabulary)
        proposals = Proposals(self._head, top, self.review.current(), include_tagged, min_precision)
        n_rows = int(proposals.wanted.sum()) * n_tags
        if top is None and not min_precision and n_rows > MOST_ROWS_OF_ALL:
            raise InputError(
                f"Every tag of every image makes {n_rows:,} rows, past the limit of "
                f"{MOST_ROWS_OF_ALL:,}. Use --top N."
            )
        return proposals

    def decide(self, choices: Sequence[tuple[str, OwnersAction, str | None]]) -> list[Decision]:
        """Each choice is an image's hash, an action and its tag. All are recorded, or none."""
        return self.review.decide([(self.row_of(sha256), action, tag) for sha256, action, tag in choices])

    def thumbnail(self, sha256: str, side: int) -> bytes:
        """A small JPEG, only of the image that the store knows, whatever is at its path now."""
        [paths], folder = self.catalog.paths([self.row_of(sha256)]), self.snapshot.manifest.settings["images"]
        for path in paths if folder else ():
            with suppress(OSError, images.Undecodable), (Location(folder) / path).open() as file:
                data = file.read(images.MOST_BYTES)
                if sha256_of(data) == sha256:
                    return images.thumbnail(data, side, path)
        raise NotFound("This image's file has moved or changed since the last run, or cannot be read.")

    def _picture(self, row: int) -> dict[str, str]:
        return {"image": self.catalog.sha256s([row])[0], "path": self.catalog.row_paths[row].as_py()}

    def _owner_tag_ids(self, row: int, reviewed: Reviewed) -> list[int]:
        given = self.catalog.given[[row]].indices
        return sorted({*given, *reviewed.accepted[[row]].indices} - {*reviewed.rejected[[row]].indices})

    def _names(self, tag_ids: Sequence[int] | Array) -> list[str]:
        return [self.catalog.vocabulary[tag_id] for tag_id in tag_ids]

    @cached_property
    def _head(self) -> Head:
        return open_head(self.snapshot)

    @cached_property
    def _rankings(self) -> Rankings:
        return Rankings(self._head)

    @cached_property
    def _tags_by_use(self) -> list[tuple[str, str]]:
        return [
            (tag_key(tag), tag) for tag in self._names(np.argsort(-self.catalog.n_examples, kind="stable"))
        ]


def require_positive(top: int) -> None:
    if top < 1:
        raise InputError(f"`top` must be at least 1, and is {top}.")
