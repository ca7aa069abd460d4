"""What a source of tags is given, and what it gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tagprop.collection.folders import Listing
from tagprop.collection.keywords import Keyword, Keywords
from tagprop.collection.tables import Annotation
from tagprop.settings import Settings


@dataclass
class Findings:
    """What one source, or all of them together, say of the images."""

    annotations: dict[str, Annotation] = field(default_factory=dict)  # By path.
    in_doubt: set[str] = field(default_factory=set)  # Paths that could not be read, and keep their last tags.
    # By path: tags that have a place in a hierarchy, whose names follow from all the others'.
    keywords: dict[str, list[Keyword]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Metadata(Protocol):
    """The keywords in and beside the images. A run has them from its workers, or from its last catalog."""

    def embedded(self, paths: Sequence[str]) -> Iterable[Keywords]: ...

    def sidecars(self, names: Sequence[str]) -> Mapping[str, Keywords]: ...


class Reader(Protocol):
    def __call__(self, paths: Sequence[str], metadata: Metadata) -> Findings: ...


class TagSource(Protocol):
    name: str

    def is_used(self, settings: Settings) -> bool: ...

    def open(self, settings: Settings, listing: Listing, unlisted: Sequence[str]) -> Reader:
        """Check what can be checked without reading an image, so that bad input is refused at once.

        `unlisted` are the paths of known images whose folders could not be listed this time.
        """
