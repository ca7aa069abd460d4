"""Every question that the page, the command line and Python ask of one version of a store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, get_args

import numpy as np

from tagprop.catalog.branches import Branch
from tagprop.catalog.decisions.log import Decision, OwnersAction
from tagprop.collection import images
from tagprop.collection.files import sha256_of
from tagprop.collection.matching import PathMatcher
from tagprop.collection.spelling import tag_key
from tagprop.compiled import Array
from tagprop.errors import InputError, unknown
from tagprop.heads.head import Head
from tagprop.heads.probabilities import Probabilities
from tagprop.heads.registry import open_head
from tagprop.query import newcomers
from tagprop.query.audit import audit
from tagprop.query.checks import MOST_CHECKS, checked_precision, draw_checks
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
        self._probabilities: Probabilities | None = None

    @property
    def probabilities(self) -> Probabilities:
        """As the checks that are answered by now have them."""
        checks = self.review.current().checks
        if self._probabilities is None or self._probabilities.checks != checks:
            self._probabilities = Probabilities(self._head, checks)
        return self._probabilities

    def row_of(self, sha256: str) -> int:
        if not (rows := self.catalog.rows_of([sha256])):
            raise NotFound("The published version has no such image. It may have been edited or deleted.")
        return rows[sha256]

    def row_at(self, written: str) -> int | None:
        """The row at a path in the collection, as a person would write it."""
        return self.rows_at([written]).get(written)

    def rows_at(self, written: Sequence[str]) -> dict[str, int]:
        """As `row_at`, for each of the paths that has a row."""
        paths = {text: printable(text) for text in written}
        rows = self.catalog.rows_at(list(paths.values()))
        if loose := [text for text in written if paths[text] not in rows]:
            files = (file.path for file in self.catalog.files() if file.id >= 0)
            matcher = PathMatcher(files, self.snapshot.manifest.settings["images"])
            paths |= {text: printable(matcher.match(text) or "") for text in loose}
            rows |= self.catalog.rows_at([paths[text] for text in loose])
        return {text: rows[path] for text, path in paths.items() if path in rows}

    def spelt(self, tag: str) -> str:
        return self.catalog.vocabulary[self.review.tag_id(tag)]

    def tags(self, containing: str, limit: int) -> list[str]:
        """Tags for completion: those that start with the text come first, and then the most used."""
        text = tag_key(containing)
        found = [(not key.startswith(text), tag) for key, tag in self._tags_by_use if text in key]
        return [tag for _, tag in sorted(found, key=lambda entry: entry[0])[:limit]]

    def search(self, tags: Sequence[str], top: int, untagged: bool) -> Found:
        require_positive(top)
        if not tags:
            raise InputError("Give at least one tag to search for.")
        return self._rankings.search(
            self._branches(tags), self.probabilities, self.review.current(), top, untagged
        )

    def hits(self, tags: Sequence[str], untagged: bool, offset: int, limit: int) -> dict[str, Any]:
        """A page of `search`, with each image's tags and the probabilities of the wanted ones it lacks.

        Where a name has tags below it, an image answers with the best of those.
        """
        found, page = self.search(tags, offset + limit + 1, untagged), slice(offset, offset + limit)
        rows, tag_ids, probabilities = found.rows[page], found.tag_ids[page], self.probabilities
        chances = probabilities.of_rows(rows)(found.votes[page], np.arange(len(rows))[:, None], tag_ids)
        results, reviewed = [], self.review.current()
        for row, score, row_ids, row_chances in zip(rows, found.scores[page], tag_ids, chances, strict=True):
            owner_tags = self._names(self._owner_tag_ids(row, reviewed))
            wanted = zip(self._names(row_ids), row_chances.tolist(), strict=True)
            proposed = {tag: chance for tag, chance in wanted if tag not in owner_tags}
            results.append({**self._picture(row), "score": score, "tags": owner_tags, "proposed": proposed})
        return {"results": results, "more": len(found.rows) > page.stop, "basis": probabilities.basis}

    def queue(self, tag: str, queue: Queue, offset: int, limit: int) -> dict[str, Any]:
        """A page of the images that await a decision on one tag."""
        reviewed, page = self.review.current(), slice(offset, offset + limit)
        rows, chances = self._rankings.queue(self.review.tag_id(tag), queue, self.probabilities, reviewed)
        results = [
            {
                **self._picture(row),
                "probability": chance,
                "tags": self._names(self._owner_tag_ids(row, reviewed)),
            }
            for row, chance in zip(rows[page], chances[page], strict=True)
        ]
        return {
            "tag": self.spelt(tag),
            "total": len(rows),
            "results": results,
            "basis": self.probabilities.basis,
        }

    def scored(self, row: int) -> Scored:
        """A stored image. Neither its own tags nor its rejected ones are proposed."""
        reviewed = self.review.current()
        barred = [*self._owner_tag_ids(row, reviewed), *reviewed.rejected[[row]].indices]
        [scored] = Scored.each_of(self.probabilities, self._head.images(np.array([row])), [barred])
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
            yield from Scored.each_of(self.probabilities, newcomers.as_images(self._head, described), barred)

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
        return audit(self.probabilities, top, self.review.current())

    def proposals(self, top: int | None, include_tagged: bool, min_precision: float) -> Proposals:
        """Every image's proposals, as tables. A `top` of None is every tag."""
        require_share(min_precision)
        n_tags = len(self.catalog.vocabulary)
        proposals = Proposals(self.probabilities, top, self.review.current(), include_tagged, min_precision)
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

    def decide_at(self, choices: Sequence[tuple[str, str | None, OwnersAction]]) -> list[Decision]:
        """As `decide`, where each choice is a path in the collection, a tag and an action."""
        rows = self.rows_at([path for path, _, _ in choices])
        for path, _, action in choices:
            if path not in rows:
                raise InputError(
                    f"The collection has no image at {printable(path)}, so nothing was recorded."
                )
            if action not in get_args(OwnersAction):
                raise unknown("action", str(action), get_args(OwnersAction))
        return self.review.decide([(rows[path], action, tag) for path, tag, action in choices])

    def checks(self, n_checks: int) -> list[dict[str, Any]]:
        """Proposals to answer: those that wait from earlier, and new ones where they are too few."""
        if not 1 <= n_checks <= MOST_CHECKS:
            raise InputError(f"The count of checks must be from 1 to {MOST_CHECKS:,}, and is {n_checks}.")
        if (n_new := n_checks - len(self.review.current().waiting)) > 0:
            self.review.ask(draw_checks(self.probabilities, self.review.current(), n_new))
        return self.waiting_checks(0, n_checks)

    def waiting_checks(self, offset: int, limit: int) -> list[dict[str, Any]]:
        """They come in the order of their images' hashes, so that the first few are a fair sample too."""
        waiting, probabilities = self.review.current().waiting, self.probabilities
        chosen = sorted(waiting, key=lambda check: (self.catalog.hash_prefixes[check.row], check.tag_id))
        chosen = chosen[offset : offset + limit]
        return [
            {
                **self._picture(check.row),
                "tag": self.catalog.vocabulary[check.tag_id],
                "probability": chance,
                "basis": probabilities.basis,
            }
            for check, chance in zip(chosen, probabilities.of_checks(chosen).tolist(), strict=True)
        ]

    def checked_precision(self) -> dict[str, Any]:
        return checked_precision(self.probabilities, self.review.current())

    def thumbnail(self, sha256: str, side: int) -> bytes:
        """A small JPEG, only of the image that the store knows, whatever is at its path now."""
        [paths], folder = self.catalog.paths([self.row_of(sha256)]), self.snapshot.manifest.settings["images"]
        for path in paths if folder else ():
            with suppress(OSError, images.Undecodable), (Location(folder) / path).open() as file:
                data = file.read(images.MOST_BYTES)
                if sha256_of(data) == sha256:
                    return images.thumbnail(data, side, path)
        raise NotFound("This image's file has moved or changed since the last run, or cannot be read.")

    def _branches(self, names: Sequence[str]) -> list[Branch]:
        by_name = {branch.name: branch for branch in map(self.review.branch, names)}
        return sorted(by_name.values(), key=lambda branch: branch.tag_ids)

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
