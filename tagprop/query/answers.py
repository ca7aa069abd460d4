"""Every question that the page, the command line and Python ask of one version of a store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.catalog.branches import Branch
from tagprop.catalog.decisions.entries import Decision, OwnersAction
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.query import newcomers
from tagprop.query.pictures import Pictures
from tagprop.query.proposals.cutoff import Cutoff, Top, require_positive
from tagprop.query.proposals.explanations import Scored
from tagprop.query.proposals.table import Proposals
from tagprop.query.review import queues
from tagprop.query.review.audit import audit
from tagprop.query.review.deciding import Choice, Deciding, well_formed
from tagprop.query.review.queues import Queue
from tagprop.query.review.state import Review
from tagprop.query.search.criteria import Criteria
from tagprop.query.search.duplicates import Group, as_they_stand, duplicate_groups
from tagprop.query.search.finding import Found, Order, Search
from tagprop.query.search.rankings import TagSearch
from tagprop.query.teaching import checks, questions
from tagprop.scoring.answers.classifiers import Subject, Teacher
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.scoring.batches import NewBatch
from tagprop.scoring.calibration.probabilities import Calibration
from tagprop.scoring.copies import Copies
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.scorer import Scorer
from tagprop.scoring.similarity.space import Space, Vectors
from tagprop.scoring.similarity.texts import Texts
from tagprop.settings import Settings
from tagprop.sources.names.spelling import tag_key
from tagprop.store.locations import printable
from tagprop.store.snapshot import Snapshot

MAX_ROWS_OF_ALL = 50_000_000
MAX_TOP_WITHOUT_LIMIT = 20
_IMAGES_A_PASS = 512


class Answers:
    """The version stays as it was opened, and the owner's decisions count as soon as they are made.

    An image is named by its row in the catalog, which `pictures` gives.
    """

    def __init__(self, snapshot: Snapshot, settings: Settings | None = None, as_of_run: bool = False) -> None:
        self.snapshot, self.catalog = snapshot, snapshot.catalog
        self.review = Review(snapshot, settings, as_of_run)
        self.pictures, self.deciding = Pictures(snapshot), Deciding(self.review)
        self._settings, self._functions = settings, settings.functions if settings else {}
        self._scorer: Scorer | None = None

    def now(self) -> Scorer:
        label_table, last = self.review.current(), self._scorer
        if last is None or last.label_table is not label_table:
            calibration = last.calibration if last else Calibration(self._head, [])
            scorer = Scorer(
                calibration, self._copies, label_table.tags, label_table.merged, label_table, self._teacher
            )
            # A taught tag's checks say nothing of the model, whose place its lesson has taken.
            answered = [
                check for check in label_table.reviewed.checks if check.tag_id < label_table.n_modelled
            ]
            taught = set(filter(scorer.is_taught, {check.tag_id for check in answered}))
            if (
                of_model := [check for check in answered if check.tag_id not in taught]
            ) != calibration.checks:
                scorer = replace(scorer, calibration=Calibration(self._head, of_model))
            last = self._scorer = scorer
        return last

    def latest(self) -> "Answers":
        """These, or those of the version that has been published since."""
        snapshot = Snapshot.published(self.snapshot.store.location.url, checked=self.snapshot.manifest)
        return self if snapshot.manifest == self.snapshot.manifest else Answers(snapshot, self._settings)

    def tag_id(self, tag: str) -> int:
        return self.review.current().tag_id(tag)

    def vocabulary(self) -> list[str]:
        label_table = self.review.current()
        return [label_table.tags[tag_id] for tag_id in label_table.tag_ids()]

    def tags(self, containing: str, limit: int) -> list[str]:
        """Tags for completion: those that start with the text come first, then new ones and the most used."""
        text, uses = (
            tag_key(containing),
            dict(zip(self.catalog.vocabulary, self.catalog.n_examples, strict=True)),
        )
        found = [tag for tag in self.vocabulary() if text in tag_key(tag)]
        return sorted(found, key=lambda tag: (not tag_key(tag).startswith(text), -uses.get(tag, np.inf)))[
            :limit
        ]

    def branches(self, names: Sequence[str], label_table: LabelTable | None = None) -> list[Branch]:
        named = partial(self.review.branch, label_table or self.review.current())
        return sorted(
            {branch.name: branch for branch in map(named, names)}.values(), key=lambda branch: branch.tag_ids
        )

    def find(self, tags: Sequence[str], criteria: Criteria, top: int | None, order: Order = "score") -> Found:
        """The first `top` images in an order, or with None all of them."""
        if top is not None:
            require_positive(top)
        scorer, words = self.now(), " ".join(criteria.text.split())
        wanted, unwanted = (self.branches(names, scorer.label_table) for names in (tags, criteria.without))
        by_tags = TagSearch(scorer, wanted, by_probability=order != "score", needs_all=not criteria.any)
        text = self.texts.match(words) if words else None
        return Search(by_tags, unwanted, text, criteria, self._space).find(top, order)

    def hits(
        self, tags: Sequence[str], criteria: Criteria, page: slice, order: Order = "score"
    ) -> dict[str, Any]:
        """A page of `find`, with each image's tags and the probabilities of the wanted ones it lacks.

        Where a name has tags below it, or any of the tags is enough, an image answers with the best of those.
        """
        found = self.find(tags, criteria, page.stop, order)
        scorer, rows, results, wanted = found.search.scorer, found.rows[page], [], []
        ascending, positions = np.unique(rows, return_inverse=True)
        for term in found.search.terms(ascending):
            tag_ids = term.tag_ids[positions]
            wanted.append((tag_ids, scorer.of_pairs(term.votes[positions], rows, tag_ids)))
        for position, (picture, score) in enumerate(
            zip(self._tagged_pictures(scorer, rows), found.scores[page], strict=True)
        ):
            chances = {
                scorer.tags[tag_ids[position]]: float(of_rows[position]) for tag_ids, of_rows in wanted
            }
            proposed = {tag: chance for tag, chance in chances.items() if tag not in picture["tags"]}
            results.append(picture | {"score": score, "proposed": proposed})
        return {
            "results": results,
            "more": found.total > page.stop,
            "basis": scorer.basis(*{tag_id for tag_ids, _ in wanted for tag_id in tag_ids.tolist()}),
            "total": found.total,
            "tagged": found.n_given,
            "unlikely": found.n_unlikely,
            "undated": found.n_undated,
        }

    def queues(self, tag: str, kinds: Sequence[Queue]) -> list[tuple[Array, Array]]:
        return queues.queues(*self._scorer_of(tag), kinds)

    def queue(self, tag: str, rows: Array, chances: Array, page: slice) -> dict[str, Any]:
        """A page of one of `queues`."""
        scorer, tag_id = self._scorer_of(tag)
        results = self._with_chances(scorer, rows[page], chances[page])
        return {
            "tag": scorer.tags[tag_id],
            "total": len(rows),
            "results": results,
            "basis": scorer.basis(tag_id),
        }

    def teaching(
        self, tag: str, n_questions: int, n_finds: int = 0, passed: Sequence[str] = ()
    ) -> dict[str, Any]:
        """The next questions on a tag, which may be new, its best finds, and how far it has come.

        `passed` has the starts of the hashes of images that are not to be asked about.
        """
        if not 1 <= n_questions <= questions.MAX_QUESTIONS:
            raise InputError(f"The count must be from 1 to {questions.MAX_QUESTIONS}, and is {n_questions}.")
        scorer = self.now()
        assert scorer.label_table
        if (tag_id := scorer.label_table.find(tag)) is None:
            name = well_formed(tag)
            subject = Subject(None, name, 0, (), ())
        else:
            name, subject = scorer.tags[tag_id], self._teacher.subject(scorer.label_table, tag_id)
        classifier = self._teacher.classifier(subject, scorer.calibration)
        passed_rows = self.pictures.rows_starting(passed)
        latest = self.review.latest_answers(scorer.label_table, tag_id, questions.LATEST_ANSWERS)
        chosen = {
            "questions": questions.questions(scorer, classifier, n_questions, passed_rows),
            "finds": questions.best_finds(scorer, classifier, n_finds),
        }
        about = {"tag": name, "basis": "guess" if classifier.is_guess else "answers"}

        def listed(found: Array) -> list[dict[str, Any]]:
            rows = classifier.rows[found]
            if tag_id is None:  # The scorer knows a new tag from its first answer on.
                return self._with_chances(scorer, rows, expit(classifier.logits[found]))
            tag_ids = np.full(len(rows), tag_id)
            return self._with_chances(scorer, rows, scorer.of_stored(rows, tag_ids))

        lists = {kind: [entry | about for entry in listed(found)] for kind, found in chosen.items()}
        description = subject.text if subject.text != name else ""
        progress = questions.progress(scorer, classifier, latest, passed_rows)
        return about | lists | {"description": description, "progress": progress}

    def scored(self, row: int) -> Scored:
        """A stored image. Neither its own tags nor its rejected ones are proposed."""
        scorer = self.now()
        barred = [*scorer.owner_tag_ids(row), *scorer.reviewed.rejected[[row]].indices]
        rows = np.array([row])
        [scored] = Scored.each_of(scorer, scorer.batch_at(rows), self._head.images(rows), [barred])
        return scored

    def scored_files(
        self, names: Sequence[str], read: Callable[[str], bytes], vectors: Mapping[str, Array] | None = None
    ) -> Iterator[Scored]:
        for scored in self.scored_or_unusable(names, read, vectors):
            if isinstance(scored, Exception):
                raise scored
            yield scored

    def scored_or_unusable(
        self, names: Sequence[str], read: Callable[[str], bytes], vectors: Mapping[str, Array] | None = None
    ) -> Iterator[Scored | Exception]:
        """Any image files, with `vectors` where the store has ready-made ones."""
        given = newcomers.checked_vectors(self.snapshot, vectors or {}, len(names))
        for first in range(0, len(names), _IMAGES_A_PASS):
            batch = slice(first, first + _IMAGES_A_PASS)
            found = newcomers.describe(self.snapshot, self._functions, names[batch], read)
            positions = range(len(names[batch]))
            usable = [position for position in positions if position not in found.failures]
            described = found.vectors | {name: matrix[batch] for name, matrix in given.items()}
            scored = self._scored_newcomers(
                {name: matrix[usable] for name, matrix in described.items()},
                [found.sha256s.get(position, "") for position in usable],
            )
            yield from (found.failures.get(position) or next(scored) for position in positions)

    def _scored_newcomers(self, described: Mapping[str, Array], sha256s: Sequence[str]) -> Iterator[Scored]:
        """An untagged image of the collection is scored as it is stored, so that all commands agree."""
        scorer, row_of = self.now(), self.catalog.rows_of(list(filter(None, sha256s)))
        rows = np.array([row_of.get(sha256, -1) for sha256 in sha256s], int)
        is_new = (rows < 0) | self.catalog.training[rows]

        def rejected(chosen: Array) -> list[list[int]]:
            return [scorer.reviewed.rejected[[row]].indices.tolist() if row >= 0 else [] for row in chosen]

        new, stored, distinct = iter(list[Scored]()), {}, np.unique(rows[~is_new])
        if is_new.any():
            images = newcomers.as_images(
                self._head, {name: matrix[is_new] for name, matrix in described.items()}
            )
            # A file from outside the collection is taken to come from a new event.
            batch = NewBatch(self.snapshot, self._copies, images, in_new_event=rows[is_new] < 0)
            new = iter(Scored.each_of(scorer, batch, images, rejected(rows[is_new])))
        if len(distinct):
            scored = Scored.each_of(
                scorer, scorer.batch_at(distinct), self._head.images(distinct), rejected(distinct)
            )
            stored = dict(zip(distinct.tolist(), scored, strict=True))
        yield from (
            next(new) if unseen else stored[row] for row, unseen in zip(rows.tolist(), is_new, strict=True)
        )

    def vectors_of_file(self, name: str, data: bytes) -> Vectors:
        newcomers.checked_vectors(self.snapshot, {}, 1)
        found = newcomers.describe(self.snapshot, self._functions, [name], lambda _: data)
        if found.failures:
            raise found.failures[0]
        return [found.vectors[descriptor.name] for descriptor in self.snapshot.manifest.descriptors]

    def details(
        self, row: int, top: Top = None, also: Sequence[str] = (), n_less_likely: int = 0
    ) -> dict[str, Any]:
        """An image's tags and decisions, and its proposals and those of `also`, with their reasons.

        An image that is marked as done has all its tags, so it gets proposals only where `top` asks for some.
        """
        catalog, scored = self.catalog, self.scored(row)
        scorer = scored.scorer
        reviewed, label_table = scorer.reviewed, scorer.label_table
        assert label_table
        owner_tag_ids = scorer.owner_tag_ids(row)
        shown = {*range(scorer.n_modelled), *owner_tag_ids, *reviewed.rejected[[row]].indices.tolist()}
        rare = [
            tag
            for tag in catalog.tags_in_files(row)
            if shown.isdisjoint(label_table.vocabulary.ids_of([tag]))
        ]
        if reviewed.done[row] and top is None:
            scored = replace(scored, barred=range(len(scored.probabilities)))
        return {
            **self.pictures.named([row])[0],
            **scored.with_reasons(Cutoff.of_options(top), n_less_likely),
            "asked_for": [scored.explain(label_table.tag_id(tag)) for tag in also],
            "paths": list(map(printable, catalog.paths([row])[0])),
            "taken": catalog.taken_at(row),
            "tags": scorer.names(owner_tag_ids),
            "rare_tags": list(filter(None, map(label_table.vocabulary.spelt, rare))),
            "accepted": scorer.names(reviewed.accepted[[row]].indices),
            "rejected": scorer.names(reviewed.rejected[[row]].indices),
            "tagged": bool(catalog.tagged[row]),
            "test": bool(catalog.test[row]),
            "done": bool(reviewed.done[row]),
        }

    def audit(self, top: int) -> dict[str, list[dict[str, Any]]]:
        require_positive(top)
        return audit(self.now(), top)

    def proposals(
        self,
        top: Top,
        include_tagged: bool,
        min_precision: float | None,
        tags: Sequence[str] = (),
        folder: str = "",
    ) -> Proposals:
        """Every image's proposals, as tables. `Cutoff` says what `top` and `min_precision` mean."""
        top, min_precision = Cutoff.of_options(top, min_precision)
        scorer = self.now()
        tag_ids = [tag_id for branch in self.branches(tags, scorer.label_table) for tag_id in branch.tag_ids]
        only_tags, folder = tuple(scorer.names(tag_ids)), self.folder(folder)
        proposals = Proposals(scorer, top, include_tagged, min_precision, None, only_tags, folder)
        n_tags = len(only_tags or self.catalog.vocabulary)
        n_an_image = min(top or n_tags, n_tags)
        # A short list is what the largest collections need every night, so its rows have no limit.
        is_short = top is not None and top <= MAX_TOP_WITHOUT_LIMIT
        n_rows = 0 if is_short or min_precision else proposals.n_wanted() * n_an_image
        if n_rows > MAX_ROWS_OF_ALL:
            raise InputError(
                f"{n_an_image:,} tags for each image make {n_rows:,} rows, past the limit of "
                f"{MAX_ROWS_OF_ALL:,}. Use a smaller --top N, or --min-precision."
            )
        return proposals

    def folder(self, given: str) -> str:
        """As a path in the collection. It must hold an image."""
        place = Criteria(folder=given)
        place.allowed(self.snapshot)
        return place.folder_in(self.snapshot)

    def decide_at(self, choices: Sequence[tuple[str, str | None, OwnersAction]]) -> list[Decision]:
        """Each choice is a path in the collection, a tag and an action. All are recorded, or none."""
        rows = self.pictures.rows_at([path for path, _, _ in choices])
        if absent := [path for path, _, _ in choices if path not in rows]:
            raise InputError(
                f"The collection has no image at {printable(absent[0])}, so nothing was recorded."
            )
        return self.deciding.decide([Choice(rows[path], action, tag) for path, tag, action in choices])

    def checks(self, n_checks: int) -> list[dict[str, Any]]:
        """Proposals to answer: those that wait from earlier, and new ones where they are too few."""
        if not 1 <= n_checks <= checks.MAX_CHECKS:
            raise InputError(
                f"The count of checks must be from 1 to {checks.MAX_CHECKS:,}, and is {n_checks}."
            )
        with self.review.log.lock:
            scorer = self.now()
            if (n_new := n_checks - len(scorer.reviewed.waiting)) > 0:
                self.deciding.ask(checks.draw_checks(scorer, n_new), scorer.tags)
        return self.waiting_checks(slice(n_checks))

    def waiting_checks(self, page: slice) -> list[dict[str, Any]]:
        """They come in the order of their images' hashes, so that the first few are a fair sample too."""
        scorer, prefixes = self.now(), self.catalog.hash_prefixes
        chosen = sorted(scorer.reviewed.waiting, key=lambda check: (prefixes[check.row], check.tag_id))[page]
        pictures, chances = (
            self.pictures.named([check.row for check in chosen]),
            checks.chances_of(scorer, chosen),
        )
        return [
            picture
            | {
                "tag": scorer.tags[check.tag_id],
                "probability": chance,
                "basis": scorer.basis(check.tag_id),
            }
            for check, picture, chance in zip(chosen, pictures, chances.tolist(), strict=True)
        ]

    def checked_precision(self) -> dict[str, Any]:
        return checks.checked_precision(self.now())

    def duplicates(self, page: slice = slice(None)) -> list[dict[str, Any]]:
        """Some of `duplicate_groups`, each with those of its files that are gone by now."""
        return as_they_stand(self.snapshot, self.duplicate_groups[page])

    @cached_property
    def duplicate_groups(self) -> list[Group]:
        return duplicate_groups(self.snapshot)

    @cached_property
    def texts(self) -> Texts:
        return Texts(self._space)

    def _scorer_of(self, tag: str) -> tuple[Scorer, int]:
        scorer = self.now()
        assert scorer.label_table
        return scorer, scorer.label_table.tag_id(tag)

    def _tagged_pictures(self, scorer: Scorer, rows: Array) -> list[dict[str, Any]]:
        named = zip(self.pictures.named(rows), rows.tolist(), strict=True)
        return [picture | {"tags": scorer.names(scorer.owner_tag_ids(row))} for picture, row in named]

    def _with_chances(self, scorer: Scorer, rows: Array, chances: Array) -> list[dict[str, Any]]:
        pairs = zip(self._tagged_pictures(scorer, rows), chances.tolist(), strict=True)
        return [picture | {"probability": chance} for picture, chance in pairs]

    @cached_property
    def _head(self) -> Head:
        return open_head(self.snapshot)

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self._head)

    @cached_property
    def _space(self) -> Space:
        return Space(self.snapshot)

    @cached_property
    def _teacher(self) -> Teacher:
        return Teacher(self._space, self.texts)
