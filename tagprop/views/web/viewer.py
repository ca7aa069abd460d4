"""One version of a store as the page and the API see it, where an image is named by its hash."""

import hashlib
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from tagprop.catalog.decisions.log import Decision
from tagprop.collection import images
from tagprop.collection.spelling import tag_key
from tagprop.errors import InputError
from tagprop.heads.voter import Voter
from tagprop.query import newcomers
from tagprop.query.explanations import Scored
from tagprop.query.rankings import Queue, Rankings
from tagprop.query.review import Review
from tagprop.settings import Settings
from tagprop.store.catalog import Reviewed
from tagprop.store.locations import Location, printable
from tagprop.store.snapshot import Snapshot
from tagprop.views.web import shapes

SIMILAR = 12

# One decoded image may take half a gigabyte, and a browser asks for many at once.
_DECODING = threading.BoundedSemaphore(2)


class NotFound(InputError):
    pass


class Viewer:
    def __init__(self, snapshot: Snapshot, settings: Settings) -> None:
        self.snapshot, self.catalog, self.review = snapshot, snapshot.catalog, Review(snapshot, settings)
        self._rankings, self._voter, self._functions = Rankings(snapshot), Voter(snapshot), settings.functions

    def tags(self, containing: str, count: int) -> list[str]:
        """Those that start with the text come first, and then the most used."""
        text = tag_key(containing)
        found = [(key, tag) for key, tag in self._by_use if text in key]
        return [tag for _, tag in sorted(found, key=lambda own: not own[0].startswith(text))[:count]]

    def spelt(self, tag: str) -> str:
        return self.catalog.vocabulary[self.review.word(tag)]

    def search(self, tags: Sequence[str], untagged: bool, offset: int, limit: int) -> shapes.Hits:
        words, reviewed = np.unique([self.review.word(tag) for tag in tags]), self.review.current()
        found = self._rankings.search(words, reviewed, offset + limit + 1, untagged)
        page = slice(offset, offset + limit)
        chances = self._rankings.probabilities(found.votes[page], found.rows[page, None], words)
        hits = []
        for row, score, own_chances in zip(found.rows[page], found.scores[page], chances, strict=True):
            own = self._own_tags(row, reviewed)
            wanted = zip(self._names(words.tolist()), own_chances.tolist(), strict=True)
            proposed = {tag: chance for tag, chance in wanted if tag not in own}
            hits.append(shapes.Hit(**self._picture(row), score=score, tags=own, proposed=proposed))
        return shapes.Hits(results=hits, more=len(found.rows) > page.stop)

    def queue(self, tag: str, queue: Queue, offset: int, limit: int) -> shapes.ReviewQueue:
        reviewed, page = self.review.current(), slice(offset, offset + limit)
        rows, chances = self._rankings.queue(self.review.word(tag), queue, reviewed)
        results = [
            shapes.Waiting(**self._picture(row), probability=chance, tags=self._own_tags(row, reviewed))
            for row, chance in zip(rows[page], chances[page], strict=True)
        ]
        return shapes.ReviewQueue(tag=self.spelt(tag), total=len(rows), results=results)

    def image(self, image: str, top: int) -> shapes.ImageDetails:
        row, reviewed, catalog = self._row(image), self.review.current(), self.catalog
        own, rejected = self._own_words(row, reviewed), reviewed.rejected[[row]].indices.tolist()
        scored = Scored.of_row(self.snapshot, self._voter, row)
        return shapes.ImageDetails(
            **self._picture(row),
            **dict(self._annotation(scored, top, 0, own + rejected)),
            paths=list(map(printable, self._paths(row))),
            tags=self._names(own),
            accepted=self._names(reviewed.accepted[[row]].indices.tolist()),
            rejected=self._names(rejected),
            tagged=bool(catalog.tagged[row]),
            test=bool(catalog.test[row]),
            done=bool(reviewed.done[row]),
        )

    def explain(self, image: str, tag: str) -> shapes.Explanation:
        scored = Scored.of_row(self.snapshot, self._voter, self._row(image))
        return shapes.Explanation(**scored.explain(self.review.word(tag)))

    def annotate(self, content: bytes, name: str, top: int, min_precision: float) -> shapes.Annotation:
        newcomers.checked_vectors(self.snapshot, {}, 1)
        with _DECODING:
            described, hashes = newcomers.describe(self.snapshot, self._functions, [name], lambda _: content)
        scored = Scored.of_newcomers(self.snapshot, self._voter, described)
        return self._annotation(scored, top, min_precision, self.review.rejected(hashes).get(0, []))

    def decide(self, choices: Sequence[shapes.Choice]) -> list[Decision]:
        return self.review.decide([(self._row(own.image), own.action, own.tag) for own in choices])

    def thumbnail(self, image: str, side: int) -> bytes:
        """Only of the content that the store knows, whatever is at its path now."""
        row, folder = self._row(image), self.snapshot.manifest.settings["images"]
        for path in self._paths(row) if folder else ():
            with _DECODING, suppress(OSError, images.Undecodable), (Location(folder) / path).open() as file:
                content = file.read(images.MOST_BYTES)
                if hashlib.sha256(content).hexdigest() == image:
                    return images.thumbnail(content, side, path)
        raise NotFound("This image's file has moved or changed since the last run, or cannot be read.")

    def _annotation(self, scored: Scored, top: int, least: float, barred: list[int]) -> shapes.Annotation:
        explained = [scored.explain(word) for word in scored.best(0, top, least, barred)]
        return shapes.Annotation.model_validate(
            {"proposals": explained, "similar": scored.similar()[:SIMILAR]}
        )

    def _row(self, image: str) -> int:
        if not (rows := self.catalog.rows_of([image])):
            raise NotFound("The published version has no such image. It may have been edited or deleted.")
        return rows[image]

    def _paths(self, row: int) -> list[str]:
        [paths] = self.catalog.paths(self.catalog.ids[[row]]).values()
        return paths

    def _picture(self, row: int) -> dict[str, str]:
        return {"image": self.catalog.sha256s([row])[0], "path": self.catalog.row_paths[row].as_py()}

    def _own_words(self, row: int, reviewed: Reviewed) -> list[int]:
        given = self.catalog.given[[row]].indices
        return sorted({*given, *reviewed.accepted[[row]].indices} - {*reviewed.rejected[[row]].indices})

    def _own_tags(self, row: int, reviewed: Reviewed) -> list[str]:
        return self._names(self._own_words(row, reviewed))

    def _names(self, words: list[int]) -> list[str]:
        return [self.catalog.vocabulary[word] for word in words]

    @cached_property
    def _by_use(self) -> list[tuple[str, str]]:
        tags = self._names(np.argsort(-self.catalog.frequencies, kind="stable").tolist())
        return [(tag_key(tag), tag) for tag in tags]
