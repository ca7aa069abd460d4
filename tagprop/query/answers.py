"""Every question that the page, the command line and Python ask of one version of a store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.catalog.branches import Branch
from tagprop.catalog.decisions.entries import Decision, OwnersAction
from tagprop.catalog.image_sets import union
from tagprop.compiled import Array, Ids
from tagprop.errors import InputError
from tagprop.evaluation.events import NO_EVENT
from tagprop.query import new_images
from tagprop.query.faces import unnamed_groups
from tagprop.query.images import ImageLookup
from tagprop.query.proposals.cutoff import Cutoff, Top, require_positive
from tagprop.query.proposals.explanations import ScoredImage
from tagprop.query.proposals.table import Proposals
from tagprop.query.review import queues
from tagprop.query.review.audit import audit
from tagprop.query.review.deciding import Choice, Deciding, well_formed
from tagprop.query.review.queues import Queue
from tagprop.query.review.state import Review
from tagprop.query.search.by_text import TextSearch
from tagprop.query.search.criteria import Criteria
from tagprop.query.search.duplicates import Group, as_they_stand, duplicate_groups
from tagprop.query.search.finding import Found, Order, Search
from tagprop.query.search.rankings import TagSearch
from tagprop.query.search.times import film_times
from tagprop.query.teaching import checks, questions
from tagprop.scoring.answers.classifiers import TagAnswers, TagClassifiers
from tagprop.scoring.batches import NewBatch
from tagprop.scoring.calibration.events import events_of, ids_of_event
from tagprop.scoring.calibration.probabilities import Calibration
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.scorer import Scorer
from tagprop.scoring.similarity.images import ImageSimilarity, ImageVectors
from tagprop.scoring.similarity.texts import TextMatch, TextMatcher
from tagprop.settings import Settings
from tagprop.sources.decoding.contents import Content
from tagprop.sources.decoding.films import is_film
from tagprop.sources.names.spelling import tag_key
from tagprop.store.catalog.files import File
from tagprop.store.files.locations import printable
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot

MAX_ROWS_OF_ALL = 50_000_000
MAX_TOP_WITHOUT_LIMIT = 20
_IMAGES_A_PASS = 512


class Answers:
    """The version stays as it was opened, and the owner's decisions count as soon as they are made.

    Images are named by their ids, which `images` finds from hashes and paths.
    """

    def __init__(self, snapshot: Snapshot, settings: Settings | None = None, as_of_run: bool = False) -> None:
        self.snapshot, self.catalog = snapshot, snapshot.catalog
        self.review = Review(snapshot, settings, as_of_run)
        self.images, self.deciding = ImageLookup(snapshot), Deciding(self.review)
        self._settings, self._functions = settings, settings.functions if settings else {}
        self._scorer: Scorer | None = None

    def now(self) -> Scorer:
        """Give the scorer for the log as it is now."""
        label_table, scorer = self.review.current(), self._scorer
        if scorer is None or scorer.label_table is not label_table:
            calibration = scorer.calibration if scorer else Calibration(self._head, [])
            scorer = Scorer(calibration, label_table, self.classifiers)
            # A taught tag's checks say nothing of the model, whose place its classifier has taken.
            of_model = [check for check in scorer.answered_checks if not scorer.is_taught(check.tag_id)]
            of_model = [check for check in of_model if check.tag_id < scorer.n_modelled]
            if of_model != calibration.checks:
                scorer = replace(scorer, calibration=Calibration(self._head, of_model))
            self._scorer = scorer
        return scorer

    def latest(self) -> "Answers":
        """Give these answers, or those of the version that has been published since."""
        # Whole manifests are compared, as a store that was made afresh counts its versions from 1 again.
        snapshot = Snapshot.published(self.snapshot.store.location.url, checked=self.snapshot.manifest)
        return self if snapshot.manifest == self.snapshot.manifest else Answers(snapshot, self._settings)

    def tag_id(self, tag: str) -> int:
        return self.review.current().tag_id(tag)

    def vocabulary(self) -> list[str]:
        label_table = self.review.current()
        return [label_table.tags[tag_id] for tag_id in label_table.tag_ids()]

    def tags(self, containing: str, limit: int) -> list[str]:
        """Tags for completion: those that start with the text come first, then new ones and the most used."""
        text = tag_key(containing)
        n_uses = dict(zip(self.catalog.vocabulary, self.catalog.training_counts, strict=True))
        found = [tag for tag in self.vocabulary() if text in tag_key(tag)]
        found.sort(key=lambda tag: (not tag_key(tag).startswith(text), -n_uses.get(tag, np.inf)))
        return found[:limit]

    def branches(self, names: Sequence[str], scorer: Scorer | None = None) -> list[Branch]:
        label_table = scorer.decisions if scorer else self.review.current()
        by_name = {branch.name: branch for branch in map(label_table.branch, names)}
        return sorted(by_name.values(), key=lambda branch: branch.tag_ids)

    def find(self, tags: Sequence[str], criteria: Criteria, top: int | None, order: Order = "score") -> Found:
        """Find the first `top` images in an order, or with None all of them."""
        if top is not None:
            require_positive(top)
        scorer, words = self.now(), " ".join(criteria.text.split())
        wanted, unwanted = self.branches(tags, scorer), self.branches(criteria.without, scorer)
        by_tags = TagSearch(scorer, wanted, by_probability=order != "score", needs_all=not criteria.any)
        text = TextSearch.of(self.texts, printable(words)) if words else None
        return Search(by_tags, unwanted, text, criteria, self._similarity).find(top, order)

    def hits(
        self, tags: Sequence[str], criteria: Criteria, page: slice, order: Order = "score"
    ) -> dict[str, Any]:
        """Give a page of `find`, with each image's tags and the probabilities of the wanted ones it lacks.

        Where a name has tags below it, or any of the tags is enough, an image answers with the best of those.
        """
        found = self.find(tags, criteria, page.stop, order)
        scorer, ids, shown_tag_ids = found.search.scorer, found.ids[page], set[int]()
        results: list[dict[str, Any]] = [
            image | {"score": score, "proposed": {}}
            for image, score in zip(self._with_tags(scorer, ids), found.scores[page], strict=True)
        ]
        for result, time in zip(
            results, self.times(found, ids, [hit["path"] for hit in results]), strict=True
        ):
            result |= time
        distinct, positions = np.unique(ids, return_inverse=True)
        for term in found.search.terms(distinct):
            tag_ids = term.tag_ids[positions]
            shown_tag_ids.update(tag_ids.tolist())
            probabilities = scorer.of_pairs(term.votes[positions], ids, tag_ids).tolist()
            for result, tag, probability in zip(results, scorer.names(tag_ids), probabilities, strict=True):
                if tag not in result["tags"]:
                    result["proposed"][tag] = probability
        return {
            "results": results,
            "more": found.total > page.stop,
            "basis": scorer.basis(*shown_tag_ids),
            "total": found.total,
            "tagged": found.n_given,
            "unlikely": found.n_unlikely,
            "undated": found.n_undated,
        }

    def times(self, found: Found, ids: Ids, paths: Sequence[str]) -> list[dict[str, float]]:
        """For each image that was found: if it is a film, when it shows the text or the first tag."""
        asked: TextMatch | Ids | None = found.text
        if found.search.branches and not asked and any(map(is_film, paths)):
            distinct, positions = np.unique(ids, return_inverse=True)
            asked = next(iter(found.search.terms(distinct))).tag_ids[positions]
        return [{} for _ in paths] if asked is None else film_times(found.search.scorer, ids, paths, asked)

    def queues(self, tag: str, kinds: Sequence[Queue]) -> list[tuple[Ids, Array]]:
        scorer = self.now()
        return queues.queues(scorer, scorer.decisions.tag_id(tag), kinds)

    def queue(self, tag: str, ids: Ids, probabilities: Array, page: slice) -> dict[str, Any]:
        """Give a page of one of `queues`."""
        scorer = self.now()
        tag_id = scorer.decisions.tag_id(tag)
        results = self._with_probabilities(scorer, ids[page], probabilities[page], tag_id)
        return {
            "tag": scorer.tags[tag_id],
            "total": len(ids),
            "results": results,
            "basis": scorer.basis(tag_id),
        }

    def teaching(
        self, tag: str, n_questions: int, n_finds: int = 0, passed: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Give the next questions on a tag, which may be new, its best finds, and how far it has come.

        `passed` has the first eight digits of the hashes of the images that are not to be asked about.
        """
        if not 1 <= n_questions <= questions.MAX_QUESTIONS:
            raise InputError(f"The count must be from 1 to {questions.MAX_QUESTIONS}, and is {n_questions}.")
        scorer = self.now()
        tag_id = scorer.decisions.find(tag)
        name = well_formed(tag) if tag_id is None else scorer.tags[tag_id]
        answers = TagAnswers(None, name, name) if tag_id is None else scorer.answers(tag_id)
        classifier = self.classifiers.classifier(answers, scorer.calibration)
        passed_ids = self.catalog.ids_starting_with(passed)
        latest = self.review.latest_answers(scorer.decisions, tag_id, questions.LATEST_ANSWERS)
        about = {"tag": name, "basis": "guess" if classifier.is_guess else "answers"}

        def listed(positions: Array) -> list[dict[str, Any]]:
            ids = classifier.ids[positions]
            if tag_id is None:  # The scorer knows a new tag only from its first answer on.
                probabilities = expit(classifier.logits[positions])
            else:
                probabilities = scorer.of_stored(ids, np.full(len(ids), tag_id))
            return [image | about for image in self._with_probabilities(scorer, ids, probabilities, tag_id)]

        return about | {
            "questions": listed(questions.questions(scorer, classifier, n_questions, passed_ids)),
            "finds": listed(questions.best_finds(scorer, classifier, n_finds)),
            "description": answers.text if answers.text != name else "",
            "progress": questions.progress(scorer, classifier, latest, passed_ids),
        }

    def scored(self, image_id: int) -> ScoredImage:
        """Score a stored image. Neither its own tags nor its rejected ones are proposed."""
        scorer, ids = self.now(), np.array([image_id], np.int32)
        barred = [*scorer.owner_tag_ids(ids)[0], *scorer.reviewed_at(ids).rejected.indices]
        return ScoredImage.each_of(scorer, scorer.batch_at(ids), self._head.images(ids), [barred])[0]

    def scored_file(self, name: str, content: Content) -> ScoredImage:
        [scored] = self.scored_files([name], lambda _: content)
        if isinstance(scored, Exception):
            raise scored
        return scored

    def scored_files(
        self, names: Sequence[str], read: Callable[[str], Content], vectors: Mapping[str, Array] | None = None
    ) -> Iterator[ScoredImage | Exception]:
        """Score any image files, or give their errors. A store of ready-made vectors needs `vectors`."""
        given = new_images.checked_vectors(self.snapshot, vectors or {}, len(names))
        for first in range(0, len(names), _IMAGES_A_PASS):
            batch = slice(first, first + _IMAGES_A_PASS)
            found = new_images.describe(self.snapshot, self._functions, names[batch], read)
            positions = range(len(names[batch]))
            usable = [position for position in positions if position not in found.failures]
            described = found.vectors | {name: matrix[batch] for name, matrix in given.items()}
            scored = self._scored_described(
                {name: matrix[usable] for name, matrix in described.items()},
                [found.sha256s.get(position, "") for position in usable],
                [found.files[position] for position in usable],
            )
            yield from (found.failures.get(position) or next(scored) for position in positions)

    def _scored_described(
        self, vectors: Mapping[str, Array], sha256s: Sequence[str], files: Sequence[File]
    ) -> Iterator[ScoredImage]:
        """An untagged image of the collection is scored as it is stored, so that all commands agree."""
        scorer, id_of = self.now(), self.catalog.ids_of(list(filter(None, sha256s)))
        ids = np.array([id_of.get(sha256, -1) for sha256 in sha256s], np.int32)
        known = np.unique(ids[ids >= 0])
        rejected = dict(zip(known, scorer.reviewed_at(known).rejected.tolil().rows, strict=True))
        untagged = known[~self.catalog.at(known).training]
        is_new, new, stored = ~np.isin(ids, untagged), iter(list[ScoredImage]()), []
        if is_new.any():
            described = {name: vectors[name][is_new] for name in vectors}
            images = new_images.as_images(self._head, described, list(compress(files, is_new)))
            # A file from outside the collection is taken to come from a new event.
            batch = NewBatch(self._head, images, in_new_event=ids[is_new] < 0)
            barred = [rejected.get(image_id, []) for image_id in ids[is_new]]
            new = iter(ScoredImage.each_of(scorer, batch, images, barred))
        if len(untagged):
            images, barred = self._head.images(untagged), [rejected[image_id] for image_id in untagged]
            stored = ScoredImage.each_of(scorer, scorer.batch_at(untagged), images, barred)
        by_id = dict(zip(untagged, stored, strict=True))
        return (by_id.get(image_id) or next(new) for image_id in ids)

    def vectors_of_file(self, name: str, content: Content) -> ImageVectors:
        new_images.checked_vectors(self.snapshot, {}, 1)
        found = new_images.describe(
            self.snapshot.changed(items=[]), self._functions, [name], lambda _: content
        )
        if found.failures:
            raise found.failures[0]
        return [found.vectors[descriptor.name] for descriptor in self.snapshot.manifest.descriptors]

    def details(
        self, image_id: int, top: Top = None, also: Sequence[str] = (), n_less_likely: int = 0
    ) -> dict[str, Any]:
        """Give an image's tags and decisions, and its proposals and the tags in `also`, with their reasons.

        An image that is marked as done has all its tags, so it gets proposals only where `top` asks for some.
        """
        catalog, scored, ids = self.catalog, self.scored(image_id), np.array([image_id], np.int32)
        scorer, vocabulary = scored.scorer, scored.scorer.decisions.vocabulary
        reviewed, [owner_tag_ids] = scorer.reviewed_at(ids), scorer.owner_tag_ids(ids)
        shown = {*range(scorer.n_modelled), *owner_tag_ids, *reviewed.rejected.indices.tolist()}
        rare = [tag for tag in catalog.tags_in_files(image_id) if shown.isdisjoint(vocabulary.ids_of([tag]))]
        [facts] = catalog.facts(ids).to_pylist()
        if reviewed.done[0] and top is None:
            scored = replace(scored, barred=range(len(scored.probabilities)))
        return {
            **self.images.named(ids)[0],
            **scored.with_reasons(Cutoff.of_options(top), n_less_likely),
            "asked_for": [scored.explain(scorer.decisions.tag_id(tag)) for tag in also],
            "paths": list(map(printable, catalog.paths(ids)[0])),
            "is_film": is_film(catalog.first_paths(ids)[0]),
            "taken": catalog.taken_at(image_id),
            "camera": facts["camera"] or "",
            "caption": facts["caption"] or "",
            "has_position": facts["latitude"] is not None,
            "has_event": bool(events_of(self.snapshot, ids)[0] != NO_EVENT),
            "tags": scorer.names(owner_tag_ids),
            "rare_tags": list(filter(None, map(vocabulary.spelt, rare))),
            "accepted": scorer.names(reviewed.accepted.indices),
            "rejected": scorer.names(reviewed.rejected.indices),
            "tagged": bool(catalog.at(ids).tagged[0]),
            "test": bool(catalog.at(ids).test[0]),
            "done": bool(reviewed.done[0]),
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
        tag_ids = [tag_id for branch in self.branches(tags, scorer) for tag_id in branch.tag_ids]
        only_tags, folder = tuple(scorer.names(tag_ids)), self.folder(folder)
        proposals = Proposals(scorer, top, include_tagged, min_precision, only_tags, folder)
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
        return Criteria(folder=given).folder_in(self.snapshot)

    def decide_at(self, choices: Sequence[Sequence[Any]]) -> list[Decision]:
        """Each choice is a path, a tag, an action and perhaps a box. All are recorded, or none."""
        ids = self.images.ids_at([path for path, *_ in choices])
        if absent := [path for path, *_ in choices if path not in ids]:
            raise InputError(
                f"The collection has no image at {printable(absent[0])}, so nothing was recorded."
            )
        return self.deciding.decide(
            [Choice(ids[path], action, tag, None, *box) for path, tag, action, *box in choices]
        )

    def decide_events(self, image_ids: Sequence[int], tag: str, action: OwnersAction) -> list[Decision]:
        """Decide on a tag for some images and the rest of their events, as one step.

        What the owner has said of one of the others, by a decision or by a keyword, stands.
        """
        ids = union(*(ids_of_event(self.snapshot, image_id) for image_id in image_ids))
        scorer = self.now()
        if action != "clear" and (tag_id := scorer.decisions.find(tag)) is not None:
            ids = ids[~np.isin(ids, union(scorer.decisions.of_tag(tag_id)["id"], scorer.ids_tagged(tag_id)))]
        return self.deciding.decide(
            [Choice(image_id, action, tag) for image_id in sorted({*image_ids, *ids.tolist()})]
        )

    def checks(self, n_checks: int) -> list[dict[str, Any]]:
        """Proposals to answer: those that wait from earlier, and new ones where they are too few."""
        if not 1 <= n_checks <= checks.MAX_CHECKS:
            raise InputError(
                f"The count of checks must be from 1 to {checks.MAX_CHECKS:,}, and is {n_checks}."
            )
        with self.review.log.lock:
            scorer = self.now()
            if (n_new := n_checks - len(scorer.waiting_checks)) > 0:
                self.deciding.ask(checks.draw_checks(scorer, n_new), scorer.tags)
        return self.waiting_checks(slice(n_checks))

    def waiting_checks(self, page: slice) -> list[dict[str, Any]]:
        """List the checks in the order of their images' hashes, so that the first few are a fair sample."""
        scorer = self.now()
        waiting = [check.image_id for check in scorer.waiting_checks]
        prefixes = self.catalog.values("images", "hash_prefix", waiting)
        chosen = [check for _, check in sorted(zip(prefixes, scorer.waiting_checks, strict=True))[page]]
        ids = np.array([check.image_id for check in chosen], np.int32)
        images = self._with_times(scorer, self.images.named(ids), ids, [check.tag_id for check in chosen])
        probabilities = checks.probabilities_of(scorer, chosen).tolist()
        return [
            image
            | {
                "tag": scorer.tags[check.tag_id],
                "probability": probability,
                "basis": scorer.basis(check.tag_id),
            }
            for check, image, probability in zip(chosen, images, probabilities, strict=True)
        ]

    def checked_precision(self) -> dict[str, Any]:
        return checks.checked_precision(self.now())

    def face_groups(self) -> list[dict[str, Any]]:
        """Groups of faces without a name. Each is known by a few digits that follow from its faces."""
        return [{"group": fingerprint(faces)[:6], "faces": faces} for faces in unnamed_groups(self.now())]

    def duplicates(self, page: slice = slice(None)) -> list[dict[str, Any]]:
        """Some of `duplicate_groups`, each with those of its files that are gone by now."""
        return as_they_stand(self.snapshot, self.duplicate_groups[page])

    @cached_property
    def duplicate_groups(self) -> list[Group]:
        return duplicate_groups(self.snapshot)

    @cached_property
    def texts(self) -> TextMatcher:
        return TextMatcher(self.snapshot)

    def _with_tags(self, scorer: Scorer, ids: Ids) -> list[dict[str, Any]]:
        pairs = zip(self.images.named(ids), scorer.owner_tag_ids(ids), strict=True)
        return [image | {"tags": scorer.names(tag_ids)} for image, tag_ids in pairs]

    def _with_probabilities(
        self, scorer: Scorer, ids: Ids, probabilities: Array, tag_id: int | None
    ) -> list[dict[str, Any]]:
        pairs = zip(self._with_tags(scorer, ids), probabilities.tolist(), strict=True)
        images = [image | {"probability": probability} for image, probability in pairs]
        return images if tag_id is None else self._with_times(scorer, images, ids, [tag_id] * len(ids))

    def _with_times(
        self, scorer: Scorer, images: list[dict[str, Any]], ids: Ids, tag_ids: Sequence[int]
    ) -> list[dict[str, Any]]:
        times = film_times(scorer, ids, [image["path"] for image in images], tag_ids)
        return [image | time for image, time in zip(images, times, strict=True)]

    @cached_property
    def _head(self) -> Head:
        return open_head(self.snapshot)

    @cached_property
    def _similarity(self) -> ImageSimilarity:
        return ImageSimilarity(self.snapshot)

    @cached_property
    def classifiers(self) -> TagClassifiers:
        return TagClassifiers(self._similarity, self.texts)
