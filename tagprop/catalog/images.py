"""An image's tags, once the owner's decisions apply to them."""

from collections.abc import Sequence
from dataclasses import dataclass

from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.sources.names.spelling import tag_key


@dataclass(slots=True)
class Image:
    """The files that have one hash. The image has all their tags, and is a test image if any file is."""

    tags_in_files: Sequence[str]
    test: bool
    decided_labels: DecidedLabels | None = None
    # Faces' names, and keywords that answer our proposals. Each is true, but says nothing of other tags.
    partial: Sequence[str] = ()

    @property
    def owner_tags(self) -> list[str]:
        """The tags in the owner's table or files, less those that only echo an export of decisions."""
        tags = list(self.tags_in_files)
        if self.decided_labels is None:
            return tags
        uncounted = self.decided_labels.struck.union(self.decided_labels.unseen)
        if self.decided_labels.added.issuperset(map(tag_key, set(tags).difference(self.partial))):
            uncounted |= self.decided_labels.added
        return [tag for tag in tags if tag_key(tag) not in uncounted]

    @property
    def tags_that_complete(self) -> list[str]:
        """The `owner_tags` that are not partial. With one of these, any other tag counts as absent."""
        partial = set(self.partial)
        return [tag for tag in self.owner_tags if tag not in partial]

    @property
    def is_done(self) -> bool:
        return bool(self.decided_labels and self.decided_labels.done) and not self.test

    @property
    def tags(self) -> list[str]:
        """The image's full list of tags, or none. A test image ignores decisions, which would bias it."""
        if not (self.tags_that_complete or self.is_done):
            return []
        tags = self.owner_tags
        if self.decided_labels is None or self.test:
            return tags
        return [
            tag for tag in tags if tag_key(tag) not in self.decided_labels.tags
        ] + self.decided_labels.that_are(True)

    @property
    def examples(self) -> list[str]:
        """The tags that the image is an example of, which may not be all its tags."""
        if self.test:
            return []
        return self.tags or [
            *self.owner_tags,
            *(self.decided_labels.that_are(True) if self.decided_labels else []),
        ]


@dataclass(frozen=True)
class Sizes:
    """The counts that a run's time and memory follow."""

    n_images: int
    n_references: int
    n_tags: int
    tags_an_image: float
