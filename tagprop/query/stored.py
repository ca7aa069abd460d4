"""A stored collection, from Python and from the command line."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from tagprop.catalog.decisions.entries import OwnersAction
from tagprop.compiled import Array
from tagprop.errors import DamagedError, InputError
from tagprop.query import bulk
from tagprop.query.answers import Answers
from tagprop.query.arrays import lazy_descriptor, lazy_neighbourhoods
from tagprop.query.changes import tables_of
from tagprop.query.current import BackgroundUpdater
from tagprop.query.maintenance import check_log, roll_back
from tagprop.query.new_images import facts_of, file_of
from tagprop.query.proposals.cutoff import Cutoff, Top
from tagprop.query.search.by_facts import Position
from tagprop.query.search.criteria import Criteria
from tagprop.query.status.health import health_of
from tagprop.query.status.summary import measures_of, status_of
from tagprop.settings import Settings, locate
from tagprop.sources.decoding.contents import Content
from tagprop.sources.decoding.films import is_film
from tagprop.sources.files import sha256_of
from tagprop.sources.folders.listing import list_folder
from tagprop.sources.user_files import read_bytes, size_of
from tagprop.store import upkeep
from tagprop.store.files.locations import Location, printable
from tagprop.store.snapshot import Snapshot

if TYPE_CHECKING:
    import dask.array

_Path = str | os.PathLike[str]
PathChoice = tuple[_Path, str | None, OwnersAction] | tuple[_Path, str, OwnersAction, Sequence[float]]
Other = TypeVar("Other")
_LOG = logging.getLogger("tagprop")
_MAX_IMAGES_WAITED_FOR = 10_000


class SearchResults(list[dict[str, Any]]):
    """A list of images, with the counts of those that the search left out."""

    n_unlikely = 0  # They lie past the last match. A search with `top` goes on into them.
    n_undated = 0  # They have no date, and the search asked for one.


class StoredCollection:
    """The version of a store that was published when it was opened. Later runs do not change it, but the
    owner's decisions count as soon as they are made.

    `settings` matter only where the store uses a descriptor function of your own, and must then name it, or
    where the decisions have moved. `tagprop.run` has an example.
    """

    def __init__(self, store: str | os.PathLike[str], settings: Settings | None = None) -> None:
        self._snapshot, self._settings = Snapshot.published(locate(store)), settings
        self._updater = BackgroundUpdater(lambda: self._answers)
        with suppress(DamagedError):  # It must open for `verify` and `rollback`.
            self._answers = Answers(self._snapshot, settings)

    @cached_property
    def _answers(self) -> Answers:
        return Answers(self._snapshot, self._settings)

    @property
    def version(self) -> int:
        return self._snapshot.manifest.version

    @property
    def vocabulary(self) -> list[str]:
        """The tags, in the order of their numbers. New ones come last."""
        with suppress(InputError, OSError):  # The run's tags must be at hand also when the log is not.
            return self._answers.vocabulary()
        return list(self._snapshot.catalog.vocabulary)

    @property
    def paths(self) -> list[str]:
        """One path for each row of the arrays below. Identical copies share a row."""
        return self._snapshot.catalog.tables.sql("SELECT path FROM images ORDER BY id")[0].to_pylist()

    @property
    def descriptor_names(self) -> list[str]:
        return [descriptor.name for descriptor in self._snapshot.manifest.descriptors]

    @property
    def probability_statement(self) -> str:
        """A sentence on what the probabilities rest on."""
        return self._answers.now().statement()

    @property
    def proposals_path(self) -> str:
        """The Parquet file that follows the store's versions and decisions. Asking brings it up to date."""
        self._updater.soon()
        self._updater.finish()
        return self._snapshot.store.current_proposals.url

    def health(self, max_age_hours: float | None = None) -> dict[str, Any]:
        """What `tagprop health --json` prints. Its `state` is "healthy", "failed" or "stale"."""
        limit = max_age_hours or (self._settings or Settings()).max_age_hours
        return health_of(self._snapshot.store, limit).as_data()

    def verify(self) -> list[str]:
        """The faults of this version's files, which the next run then rebuilds, or else of the log."""
        faults = upkeep.verify_passed_over(self._snapshot.store) or upkeep.verify_version(self._snapshot)
        return faults or list(filter(None, [check_log(self._snapshot, self._settings)[1]]))

    def rollback(self, to: int | None = None) -> "StoredCollection":
        """Publish an earlier version again, by default the one before the latest, and give that."""
        roll_back(self._snapshot.store, to, self._settings)
        return StoredCollection(self._snapshot.store.location.url, self._settings)

    def measures(self) -> dict[str, Any]:
        return measures_of(self._snapshot)

    def status(self) -> dict[str, Any]:
        return status_of(self._answers)

    def annotate(
        self,
        images: Sequence[str | os.PathLike[str]],
        top: Top = None,
        vectors: dict[str, Array] | None = None,
        min_precision: float | None = None,
        on_error: Callable[[str, Exception], None] | None = None,
    ) -> dict[str, list[dict[str, Any]]]:
        """The tags of any image files and folders: {path: [{"tag", "score", "probability", "basis"}]}.

        Each tag also has its `box`, which is x0, y0, x1 and y1 as fractions of the upright image, or None. In
        a film it has its `time`, in seconds.

        A file that cannot be used raises. With `on_error`, that is given its path and the error instead.

        By default an image has every tag that is probably right, which may be none. `top` gives its best
        tags whatever their probability, and `min_precision` those whose probability is at least that.
        Where the store uses ready-made vectors, `vectors` gives a matrix of each kind, a row an image.
        """
        cutoff = Cutoff.of_options(top, min_precision)
        names, found = [], {}

        def fail(name: str, error: Exception) -> None:
            if on_error is None:
                raise error
            on_error(name, error)

        for image in [images] if isinstance(images, str | os.PathLike) else images:
            try:
                names += [os.fspath(image)] if vectors else self._files_at(os.fspath(image), fail)
            except InputError as error:
                fail(os.fspath(image), error)
        for name, scored in zip(names, self._answers.scored_files(names, _read, vectors), strict=True):
            if isinstance(scored, Exception):
                fail(name, scored)
            else:
                found[printable(name)] = scored.proposals(cutoff)
        return found

    def search(
        self,
        tags: Sequence[str] = (),
        top: int | None = None,
        untagged: bool = False,
        *,
        without: Sequence[str] = (),
        any: bool = False,
        text: str = "",
        like: str | os.PathLike[str] | None = None,
        folder: str | os.PathLike[str] = "",
        since: str | date = "",
        until: str | date = "",
        near: tuple[float, float] | str | os.PathLike[str] | None = None,
        within: float | None = None,
        place: str = "",
        camera: str = "",
        event: str | os.PathLike[str] | None = None,
    ) -> SearchResults:
        """The images that match, however many or few: [{"path", "score", "tagged"}], best first.

        An image must probably have all the `tags`, or with `any` one of them, and none of those in `without`.
        Its `score` is that probability. With `top`, the list has the best so many by the model's score
        instead, whether they match or not.

        A tag that the owner gave a training image, or accepted, counts as certain, and `tagged` says that
        such tags satisfy the search. With `untagged`, training images are left out. A name also stands for
        all the tags below it in a hierarchy. A film also has the `time` of its best frame, in seconds.

        `text` and `like` must match too, as in `search_text` and `similar`. `folder` keeps the images below
        it, and `since` and `until` those taken then, each given as a year, a month or a day. With nothing to
        rank by, the images come by their paths. The list's `n_unlikely` counts the images past its end, and
        `n_undated` those that `since` and `until` left out for having no date.

        `near` keeps the images that were taken `within` so many kilometres, by default one, of a latitude and
        a longitude or of a photo. `place` names a town, a region or a country, `camera` a camera or a lens,
        and `event` a photo of the collection, whose whole event is then searched.
        """
        likeness = None if like is None else self._id_or(os.fspath(like), self._answers.vectors_of_file)
        first, last = (str(day)[:10] if isinstance(day, date) else str(day or "") for day in (since, until))
        wanted, unwanted = ([names] if isinstance(names, str) else list(names) for names in (tags, without))
        criteria = Criteria(text, likeness, os.fspath(folder), first, last, untagged, unwanted, any)
        position, event_id = None if near is None else self._position(near), None
        if event is not None:
            event_id = self._id_or(os.fspath(event), lambda name, _: self._answers.images.id_at(name))
        criteria = replace(criteria, near=position, within=within, place=place, camera=camera, event=event_id)
        found = self._answers.find(wanted, criteria, top, "likely" if top is None else "score")
        above, all_paths = criteria.folder_in(self._snapshot), self._snapshot.catalog.paths(found.ids)
        times = self._answers.times(found, found.ids, [paths[0] for paths in all_paths])
        images = [
            {"path": printable(path), "score": float(score), "tagged": bool(is_given), **time}
            for paths, score, is_given, time in zip(all_paths, found.scores, found.given, times, strict=True)
            for path in paths
            if not above or path.startswith(f"{above}/")
        ]
        results = SearchResults(images[:top])
        results.n_unlikely, results.n_undated = found.n_unlikely, found.n_undated
        return results

    def search_text(self, text: str, top: int | None = None) -> SearchResults:
        """The images that match any words, by their looks or their captions, as `search` gives them."""
        if not text.strip():
            raise InputError("Give some words to search for.")
        return self.search(top=top, text=text)

    def similar(self, image: str | os.PathLike[str], top: int | None = None) -> SearchResults:
        """The other images that are like any image file, or like the one at a path in the collection."""
        return self.search(top=top, like=image)

    def duplicates(self) -> list[dict[str, Any]]:
        """Groups of files, as [{"kind", "paths", "images", "gone"}].

        A kind is "identical", "alike" (copies, by their pixels), "burst" or "similar". `gone` has the paths
        that were deleted since the last run.
        """
        return self._answers.duplicates()

    def proposals(
        self,
        top: Top = None,
        include_tagged: bool = False,
        min_precision: float | None = None,
        since: int | None = None,
        *,
        tags: Sequence[str] = (),
        folder: str | os.PathLike[str] = "",
        per_image: bool = False,
    ) -> pa.Table:
        """The table that `tagprop export` writes with these options."""
        narrowing = [tags] if isinstance(tags, str) else tags, os.fspath(folder)
        proposals = self._answers.proposals(top, include_tagged, min_precision, *narrowing)
        schema, tables = tables_of(self._answers, proposals, since, per_image)
        return pa.concat_tables([schema.empty_table(), *tables])

    def explain(self, image: str | os.PathLike[str], tag: str) -> dict[str, Any]:
        """The neighbours that gave an image its score for a tag, each with its `share` of the vote.

        `image` is a path in the collection, or any image file. A training image does not vote for itself.
        """
        answers, tag_id = self._answers, self._answers.tag_id(tag)
        found = self._id_or(os.fspath(image), answers.scored_file)
        return (answers.scored(found) if isinstance(found, int) else found).explain(tag_id)

    def audit(self, top: int = 20) -> dict[str, list[dict[str, Any]]]:
        """Training images' likeliest "missing" and "wrong" tags: [{"path", "tag", "probability"}]."""
        return self._answers.audit(top)

    def checks(self, count: int = 50) -> list[dict[str, Any]]:
        """A sample of proposals, whose answers set the probabilities: [{"path", "tag", "probability"}].

        Answer them from the first on, with `decide`. The same ones come back until they are answered.
        """
        return self._answers.checks(count)

    def preview_above(self, min_precision: float) -> list[dict[str, Any]]:
        """What `accept_above` would do, by tag: [{"tag", "count", "answers", "right", "left_out", "sample"}].

        `answers` counts the owner's answers near or above the line, and `right` the acceptances among them.
        `left_out` is the reason why the tag would not be accepted, or None.
        """
        return bulk.preview_above(self._answers, min_precision)

    def accept_above(self, min_precision: float, tags: Sequence[str] | None = None) -> int:
        """Accept the proposals that are at least this likely, as one step. Gives how many there were.

        A tag that the owner's answers do not vouch for is left out, with a warning in the log `tagprop`.
        With `tags`, just those are accepted, whatever their answers.

        They are exported as the owner's, but nothing is learnt from them, as no one has seen them.
        """
        named = [tags] if isinstance(tags, str) else tags
        recorded, preview = bulk.accept_above(self._answers, min_precision, named)
        for tag in preview:
            if tag["left_out"] and tags is None:
                _LOG.warning("Left out %r (%d proposals). %s", tag["tag"], tag["count"], tag["left_out"])
        return len(self._after_deciding(recorded))

    def questions(self, tag: str, count: int = 12, description: str | None = None) -> list[dict[str, Any]]:
        """The images whose answers would teach a tag most: [{"path", "tag", "probability"}].

        The tag may be new. A `description` is matched in the place of its name, and is kept.
        """
        if description is not None:
            self._after_deciding(self._answers.deciding.define(tag, description))
        return self._answers.teaching(tag, count)["questions"]

    def decide(self, choices: Iterable[PathChoice]) -> None:
        """Record all of the choices or none. Each is a path in the collection, a tag and an action.

        "accept", "reject" and "clear" need a tag, which may be new. "done" and "reopen" take None.
        An "accept" may have a box as well: x0, y0, x1 and y1, as fractions of the upright image.
        """
        by_text = [(os.fspath(path), *others) for path, *others in choices]
        self._after_deciding(self._answers.decide_at(by_text))

    def face_groups(self) -> list[dict[str, Any]]:
        """Groups of faces without a name: [{"group", "faces": [{"path", "box"}]}]. `decide` names them."""
        return self._answers.face_groups()

    def forget_faces(self) -> "StoredCollection":
        """Delete all that the store keeps of faces, and give the version that is without them."""
        upkeep.forget_faces(self._snapshot.store)
        return StoredCollection(self._snapshot.store.location.url, self._settings)

    def rename(self, tag: str, new_name: str) -> None:
        """Where another tag has that name, the two become one. The owner's files are not changed."""
        self._after_deciding(self._answers.deciding.rename(tag, new_name))

    def undo(self) -> str:
        """Take back the latest `decide`, `rename` or `accept_above` that is in force, and say what it was."""
        return self._after_deciding(self._answers.deciding.undo())["summary"]

    def descriptor(self, name: str) -> "dask.array.Array":
        """One descriptor as rows × dimensions, read when computed. Histograms are counts."""
        return lazy_descriptor(self._snapshot, name)

    def neighbourhoods(self) -> tuple["dask.array.Array", "dask.array.Array"]:
        """Each row's neighbours as row numbers (rows × K, −1 in empty places), and their normalised
        distances (rows × K × descriptors)."""
        return lazy_neighbourhoods(self._snapshot)

    def _after_deciding(self, recorded: Other) -> Other:
        """In a large collection, a loop of decisions must not wait for the table of proposals each time."""
        if recorded:
            self._updater.soon()
            if self._snapshot.catalog.n_images <= _MAX_IMAGES_WAITED_FOR:
                self._updater.finish()
        return recorded

    def _files_at(self, name: str, fail: Callable[[str, Exception], None]) -> list[str]:
        """A file, or the images below a folder that a run would find."""
        location = Location(locate(name))
        if not location.filesystem.isdir(location.url):
            return [name]
        listing, above = list_folder(location, self._snapshot.store.location, (), ()), name.rstrip("/")
        for path, reason in listing.failures.items():
            fail(f"{above}/{path}", InputError(printable(f"Cannot annotate {above}/{path}: {reason}.")))
        return [f"{above}/{path}" for path in listing.images]

    def _position(self, near: Sequence[float] | str | os.PathLike[str]) -> Position:
        if not isinstance(near, str | os.PathLike):
            return Position.checked(*near)
        if position := Position.parse(os.fspath(near)):
            return position
        catalog, found = self._snapshot.catalog, self._id_or(os.fspath(near), file_of)
        return Position.of(
            catalog.facts(np.array([found])) if isinstance(found, int) else facts_of(catalog, [found])
        )

    def _id_or(self, image: str, of_new_file: Callable[[str, Content], Other]) -> int | Other:
        """Give the id of a file or of a path in the collection. Any other file goes to `of_new_file`."""
        if Location(locate(image)).exists():
            data = _read(image)
            ids = self._snapshot.catalog.ids_of([sha256_of(data)])
            return next(iter(ids.values())) if ids else of_new_file(image, data)
        if (image_id := self._answers.images.ids_at([image]).get(image)) is None:
            raise InputError(f"{printable(image)} is neither a file nor an image of the collection.")
        return image_id


def _read(name: str) -> Content:
    location = Location(locate(name))
    return location if is_film(name) and size_of(location) else read_bytes(location)
