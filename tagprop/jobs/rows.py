"""From files to rows: copies become one image, and tags become labels."""

from dataclasses import dataclass

from tagprop.catalog.decisions.verdicts import Verdicts
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.collection import images as image_files
from tagprop.collection.spelling import tag_key
from tagprop.errors import InputError
from tagprop.jobs.decisions import note_moves
from tagprop.jobs.planning.memory import Sizes
from tagprop.jobs.state import Run
from tagprop.settings import Remembered
from tagprop.store.catalog import File, Row, write_catalog
from tagprop.store.locations import printable, some_of
from tagprop.store.manifest import Descriptor


@dataclass(slots=True)
class Image:
    """The files that have one content. It takes all their tags, and is a test image if any of them is."""

    files: list[File]
    verdicts: Verdicts | None

    @property
    def path(self) -> str:
        return self.files[0].path

    @property
    def own_tags(self) -> list[str]:
        """From the owner's table or files. Tags that only echo decisions on an untagged image are not."""
        tags = [tag for file in self.files for tag in file.tags]
        return [] if self.verdicts and self.verdicts.added.issuperset(map(tag_key, tags)) else tags

    @property
    def is_done(self) -> bool:
        return bool(self.verdicts and self.verdicts.done) and not self.test

    @property
    def tags(self) -> list[str]:
        """Its full list of tags, or none. Decisions leave a test image as it is, or they would flatter."""
        tags = self.own_tags
        if self.verdicts is None or self.test or not (tags or self.is_done):
            return tags
        return [tag for tag in tags if tag_key(tag) not in self.verdicts.tags] + self.verdicts.that_are(True)

    @property
    def test(self) -> bool:
        return any(file.test for file in self.files)


def images_of(run: Run) -> dict[str, Image]:
    """The usable images, by the hash of their content."""
    images: dict[str, Image] = {}
    for file in run.files:
        if not file.problem:
            images.setdefault(file.content, Image([], run.verdicts.get(file.content))).files.append(file)
    return images


def vocabulary_of(images: dict[str, Image], settings: Remembered) -> Vocabulary:
    decided = [tag for own in images.values() if own.verdicts for tag, _ in own.verdicts.tags.values()]
    vocabulary = Vocabulary((image.tags for image in images.values() if not image.test), settings, decided)
    if vocabulary.too_rare and not vocabulary.tags:
        raise InputError(f"No tag is on {settings.min_count} training images. Lower `min_count`.")
    if not vocabulary.tags:
        raise InputError(
            "There is no tagged image to learn from: none that can be read has a tag, test images aside."
        )
    return vocabulary


def sizes_of(images: dict[str, Image], settings: Remembered, descriptors: list[Descriptor]) -> Sizes:
    counts = [len(tags) for image in images.values() if (tags := image.tags) and not image.test]
    words = len(vocabulary_of(images, settings).tags)
    return Sizes(len(images), len(counts), words, sum(counts) / len(counts), descriptors)


def catalogue(run: Run, ids: dict[str, int]) -> None:
    """Write the catalog, given the row id of each content."""
    images = images_of(run)
    vocabulary = vocabulary_of(images, run.settings)
    rows, unlearnable = [], set()
    for content, image in sorted(images.items(), key=lambda item: ids[item[0]]):
        rows.append(_row(ids[content], content, image, vocabulary))
        unlearnable |= vocabulary.outside(image.tags) if image.test else set()
        for file in image.files:
            file.id = ids[content]
    copied = [image.path for image in images.values() if len(image.files) > 1]
    in_both = [
        image.path
        for image in images.values()
        if image.test and any(f.tags and not f.test for f in image.files)
    ]
    if copied:
        run.note(f"Images with identical copies, which share their tags: {some_of(copied)}.")
    if in_both:
        run.warn(f"Images in both splits, which count as test images only: {some_of(in_both)}.")
    if unlearnable:
        run.warn(
            "Tags of test images that are not in the vocabulary, and are not measured: "
            f"{some_of(sorted(unlearnable))}."
        )
    places = {
        word: run.hierarchies[tag_key(word)] for word in vocabulary.tags if tag_key(word) in run.hierarchies
    }
    summary = {
        "vocabulary": vocabulary.tags,
        "hierarchies": places,
        "decoders": image_files.decoders(),
        "decisions": run.decision_count,
    }
    run.draft.catalog = write_catalog(run.store, run.files, rows, summary).name
    del rows, images
    run.record.changes = _changes(run)
    note_moves(run)


def _row(row_id: int, content: str, image: Image, vocabulary: Vocabulary) -> Row:
    words = vocabulary.ids_of(image.own_tags)
    if image.verdicts and set(words) <= set(vocabulary.ids_of(image.verdicts.added)):
        words = []  # Its other keywords are outside the vocabulary.
    row = Row(
        row_id,
        content,
        printable(image.path),
        image.test,
        bool(words) or image.is_done,
        words or (),
        words or (),
    )
    if image.verdicts:
        decided = vocabulary.decided(image.verdicts.tags.values())
        row.accepted, row.rejected = (
            sorted(word for word in decided if decided[word] == holds) for holds in (True, False)
        )
        if row.complete and not row.test:
            row.words = sorted({*words, *row.accepted} - set(row.rejected))
    return row


def _changes(run: Run) -> dict[str, int]:
    catalog = run.previous_catalog()
    before = {file.path: file for file in catalog.files() if not file.problem} if catalog else {}
    after = {file.path: file for file in run.files if not file.problem}
    gone = [before[path].content for path in before.keys() - after.keys()]
    new = [after[path].content for path in after.keys() - before.keys()]
    moved = len(set(gone) & set(new))
    stayed = [(before[path], after[path]) for path in before.keys() & after.keys()]
    return {
        "added": len(new) - moved,
        "changed": sum(old.content != now.content for old, now in stayed),
        "moved": moved,
        "deleted": len(gone) - moved,
        "retagged": sum((set(old.tags), old.test) != (set(now.tags), now.test) for old, now in stayed),
    }
