"""What a source of tags is given, and what it gives."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tagprop.settings import Settings
from tagprop.sources.example_counter import ExampleCounter
from tagprop.sources.folders.listing import Listing
from tagprop.sources.tables.tag_tables import Annotation
from tagprop.sources.xmp.keyword_edits import Edits
from tagprop.sources.xmp.keywords import Keyword, Keywords
from tagprop.sources.xmp.rejections import ExportedKeyword
from tagprop.store.locations import Location, some_of


@dataclass
class Findings:
    """What one source, or all of them together, say of the images."""

    annotations: dict[str, Annotation] = field(default_factory=dict)  # By path.
    in_doubt: set[str] = field(default_factory=set)  # Paths that could not be read, and keep their last tags.
    # By path: tags that have a place in a hierarchy, whose names follow from all the others'.
    keywords: dict[str, list[Keyword]] = field(default_factory=dict)
    # By path: the keys of those keywords that leave the photo's list of tags open, such as a face's name.
    partial: dict[str, set[str]] = field(default_factory=dict)
    answered: set[str] = field(default_factory=set)  # The paths where one of those answers a proposal.
    edits: dict[str, Edits] = field(default_factory=dict)  # By path, for the next scan to remember.
    rejected: dict[str, list[ExportedKeyword]] = field(
        default_factory=dict
    )  # By path: deleted in a photo tool.
    notes: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # Metadata: each file's name, and what is wrong.
    left_out: Counter[str] = field(default_factory=Counter)  # Other programs' keywords, by their branch.
    doubts: ExampleCounter = field(
        default_factory=ExampleCounter
    )  # Each kind is a note, with a place for the count.
    # For `tagprop tags`: the images that got tags in each way, and what gave none.
    read: ExampleCounter = field(default_factory=ExampleCounter)
    passed_over: ExampleCounter = field(default_factory=ExampleCounter)

    def add_remarks(self, other: "Findings") -> None:
        self.notes += [note for note in other.notes if note not in self.notes]
        self.unreadable += other.unreadable
        self.left_out += other.left_out
        self.doubts.add(other.doubts)
        self.read.add(other.read)
        self.passed_over.add(other.passed_over)

    def all_notes(self) -> list[str]:
        notes = self.notes + [note.format(count) for note, count in self.doubts.summaries()]
        if self.unreadable:
            notes.append(f"Metadata that could not be read: {some_of(sorted(self.unreadable))}.")
        if self.left_out:
            branches = ", ".join(
                f"{count:,} under `{branch}`" for branch, count in sorted(self.left_out.items())
            )
            notes.append(
                f"Other programs' keywords were left out: {branches}. The setting `machine_tags` keeps them."
            )
        return notes


class Metadata(Protocol):
    """The keywords in and beside the images. A run has them from its workers, or from its last catalog."""

    def embedded(self, paths: Sequence[str]) -> Iterable[Keywords]: ...

    def parse_sidecars(
        self, names: Mapping[str, Sequence[str]], parse: Callable[[Location], Keywords]
    ) -> Mapping[str, Keywords]:
        """What `parse` makes of each image's files. A run remembers that while a file stays as it is."""

    def last_scan(self, path: str) -> tuple[Mapping[str, Keywords], Edits]:
        """The keywords that an image and the files beside it had, by name, and the edits seen until then."""


class Reader(Protocol):
    def __call__(self, paths: Sequence[str], metadata: Metadata) -> Findings: ...


class TagSource(Protocol):
    name: str

    def is_used(self, settings: Settings) -> bool: ...

    def open(self, settings: Settings, listing: Listing) -> Reader:
        """Check what can be checked without reading an image, so that bad input is refused at once.

        A run does this on its workers, for a share of the photos at a time, each with its sidecars.
        A file that it reads outside the images' folder must be entered in the scan's `inputs_key`.
        """
