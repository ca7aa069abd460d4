"""From files to images: copies become one, and the owner's decisions apply to its tags."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tagprop.catalog.decisions.verdicts import Verdicts
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.collection.spelling import tag_key
from tagprop.collection.thesaurus import Thesaurus
from tagprop.errors import InputError
from tagprop.settings import Remembered
from tagprop.store.artifacts.files import File

HOW_TO_BEGIN = (
    "There is no tagged image to learn from, test images aside, and no list of words. To begin, put the "
    "words that you want in a text file, one on each line, and run again with `--vocabulary words.txt "
    "--descriptors fast`, or `--descriptors deep`. Or give a few images keywords in your photo tool, "
    "name a table with --tags, or take the folders' names as tags with --folder-tags."
)


@dataclass(slots=True)
class Image:
    """The files that have one hash. It takes all their tags, and is a test image if any of them is."""

    files: list[File]
    verdicts: Verdicts | None

    @property
    def path(self) -> str:
        return self.files[0].path

    @property
    def owner_tags(self) -> list[str]:
        """The tags in the owner's table or files, less those that only echo an export of decisions."""
        tags = [tag for file in self.files for tag in file.tags]
        if self.verdicts is None:
            return tags
        if self.verdicts.added.issuperset(map(tag_key, tags)):
            return []
        uncounted = self.verdicts.struck.union(self.verdicts.unseen)
        return [tag for tag in tags if tag_key(tag) not in uncounted]

    @property
    def is_done(self) -> bool:
        return bool(self.verdicts and self.verdicts.done) and not self.test

    @property
    def tags(self) -> list[str]:
        """Its full list of tags, or none. Decisions leave a test image as it is, or they would flatter."""
        tags = self.owner_tags
        if self.verdicts is None or self.test or not (tags or self.is_done):
            return tags
        return [tag for tag in tags if tag_key(tag) not in self.verdicts.tags] + self.verdicts.that_are(True)

    @property
    def examples(self) -> list[str]:
        """The tags that it is an example of, though they may not be all that it has."""
        return [] if self.test else self.tags or (self.verdicts.that_are(True) if self.verdicts else [])

    @property
    def test(self) -> bool:
        return any(file.test for file in self.files)


@dataclass(frozen=True)
class Sizes:
    """The counts that a run's time and memory follow."""

    n_images: int
    n_references: int
    n_tags: int
    tags_an_image: float


def images_of(files: Iterable[File], verdicts: Mapping[str, Verdicts]) -> dict[str, Image]:
    """The usable images, by hash."""
    images: dict[str, Image] = {}
    for file in files:
        if not file.problem:
            images.setdefault(file.sha256, Image([], verdicts.get(file.sha256))).files.append(file)
    return images


def vocabulary_of(images: dict[str, Image], settings: Remembered, thesaurus: Thesaurus) -> Vocabulary:
    reviewed = [image.verdicts for image in images.values() if image.verdicts]
    decided = [tag for verdicts in reviewed for tag, _ in verdicts.tags.values()]
    decided += [tag for verdicts in reviewed for tag in verdicts.unseen.values()]
    vocabulary = Vocabulary(
        (image.tags for image in images.values() if not image.test), settings, thesaurus, decided
    )
    if vocabulary.too_rare and not vocabulary.tags:
        raise InputError(f"No tag is on {settings.min_count} training images. Lower `min_count`.")
    if not vocabulary.tags:
        raise InputError(HOW_TO_BEGIN)
    return vocabulary


def sizes_of(images: dict[str, Image], vocabulary: Vocabulary) -> Sizes:
    lengths = [len(tags) for image in images.values() if (tags := image.tags) and not image.test]
    return Sizes(len(images), len(lengths), len(vocabulary.tags), sum(lengths) / max(len(lengths), 1))
