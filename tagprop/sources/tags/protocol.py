"""The interface of a source of tags: what it is given, and what it returns."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Protocol

from tagprop.settings import Settings
from tagprop.sources.example_counter import ExampleCounter
from tagprop.sources.folders.listing import Listing
from tagprop.sources.xmp.keyword_edits import Edits
from tagprop.sources.xmp.keywords import Keyword, Keywords
from tagprop.sources.xmp.rejections import ExportedKeyword
from tagprop.store.files.locations import Location, some_of


@dataclass
class Findings:
    """The tags that one source, or all together, found for some images, and remarks for the owner."""

    tags: dict[str, list[str]] = field(default_factory=dict)  # By path: names that have no hierarchy.
    in_doubt: set[str] = field(default_factory=set)  # Paths that could not be read, and keep their last tags.
    # By path: keywords, which are named as tags later, once the whole hierarchy is known.
    keywords: dict[str, list[Keyword]] = field(default_factory=dict)
    # By path: the keys of keywords that do not make a photo count as tagged, such as a face's name.
    partial: dict[str, set[str]] = field(default_factory=dict)
    answered: set[str] = field(default_factory=set)  # The paths where a partial keyword answers a proposal.
    edits: dict[str, Edits] = field(default_factory=dict)  # By path, for the next scan to remember.
    # By path: the keywords of an export that the owner has deleted in a photo tool.
    rejected: dict[str, list[ExportedKeyword]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # "name: problem", for each file of broken metadata.
    left_out: Counter[str] = field(default_factory=Counter)  # Other programs' keywords, by their branch.
    # Each kind is the text of a note, with `{}` for the count.
    doubts: ExampleCounter = field(default_factory=ExampleCounter)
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
            counts = sorted(self.left_out.items())
            branches = ", ".join(f"{count:,} under `{branch}`" for branch, count in counts)
            notes.append(
                f"Other programs' keywords were left out: {branches}. The setting `machine_tags` keeps them."
            )
        return notes


class Metadata(Protocol):
    """Gives a source the keywords in the images and sidecars, from the files or from the last scan."""

    def embedded(self, paths: Sequence[str]) -> Iterable[Keywords]: ...

    def parse_sidecars(
        self, names: Mapping[str, Sequence[str]], parse: Callable[[Location], Keywords]
    ) -> Mapping[str, Keywords]:
        """Parse each image's sidecars, by name. A run reuses a result while its file is unchanged."""

    def last_scan(self, path: str) -> tuple[Mapping[str, Keywords], Edits]:
        """The keywords that the last scan read in each of a photo's files, and the edits seen until then."""


@dataclass(frozen=True)
class TagSource:
    """One place in which owners keep tags, such as the images' keywords or a text file beside each.

    A run calls `read` on its workers, with the paths of a batch of photos. A file that `read` opens outside
    the images' folder must be entered in the scan's `inputs_key`.
    """

    name: str
    read: Callable[[Listing, Settings, Sequence[str], Metadata], Findings]
    is_used: Callable[[Settings], bool] = attrgetter("reads_keywords")
