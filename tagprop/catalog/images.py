"""An image's tags, once the owner's decisions apply to them."""

from collections.abc import Sequence
from dataclasses import dataclass

from tagprop.catalog.decisions.verdicts import Verdicts
from tagprop.collection.spelling import tag_key


@dataclass(slots=True)
class Image:
    """The files that have one hash. It takes all their tags, and is a test image if any of them is."""

    tags_in_files: Sequence[str]
    test: bool
    verdicts: Verdicts | None = None
    # Faces' names, and keywords that answer our proposals. Each is true, but says nothing of other tags.
    partial: Sequence[str] = ()

    @property
    def owner_tags(self) -> list[str]:
        """The tags in the owner's table or files, less those that only echo an export of decisions."""
        tags = list(self.tags_in_files)
        if self.verdicts is None:
            return tags
        uncounted = self.verdicts.struck.union(self.verdicts.unseen)
        if self.verdicts.added.issuperset(map(tag_key, set(tags).difference(self.partial))):
            uncounted |= self.verdicts.added
        return [tag for tag in tags if tag_key(tag) not in uncounted]

    @property
    def tags_that_complete(self) -> list[str]:
        """Those of `owner_tags` that make it a tagged image, which lacks the tags that it does not have."""
        partial = set(self.partial)
        return [tag for tag in self.owner_tags if tag not in partial]

    @property
    def is_done(self) -> bool:
        return bool(self.verdicts and self.verdicts.done) and not self.test

    @property
    def tags(self) -> list[str]:
        """Its full list of tags, or none. Decisions leave a test image as it is, or they would flatter."""
        if not (self.tags_that_complete or self.is_done):
            return []
        tags = self.owner_tags
        if self.verdicts is None or self.test:
            return tags
        return [tag for tag in tags if tag_key(tag) not in self.verdicts.tags] + self.verdicts.that_are(True)

    @property
    def examples(self) -> list[str]:
        """The tags that it is an example of, though they may not be all that it has."""
        if self.test:
            return []
        return self.tags or [*self.owner_tags, *(self.verdicts.that_are(True) if self.verdicts else [])]


@dataclass(frozen=True)
class Sizes:
    """The counts that a run's time and memory follow."""

    n_images: int
    n_references: int
    n_tags: int
    tags_an_image: float
