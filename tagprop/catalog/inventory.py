"""What a scan has found, besides the tables that it leaves in the engine."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.engine import Engine
from tagprop.catalog.images import Sizes
from tagprop.catalog.labelling import Labelling
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.store.artifact import Record
from tagprop.store.artifacts.readings import TagRows
from tagprop.store.manifest import Descriptor


class Sources(Record):
    """Fingerprints of what a scan read."""

    key: str  # One fingerprint of the inputs outside the images' folder.
    folders: list[int]  # A fingerprint of each folder's files, sorted.


class LastScan(Record):
    """What a later run needs to tell that nothing has changed, and to do without a scan of its own."""

    sources: Sources
    sizes: Sizes
    warnings: list[str]  # From the stages up to the catalog. A run that reuses the catalog repeats them.
    manifest: str = ""  # A fingerprint of the version that the run published.


class ParsedTable(NamedTuple):
    """The tag table, whose rows are in the engine's `table_rows`."""

    notes: list[str]
    stored: TagRows | None = None  # Where they are kept for the next scan, once the run has its catalog.

    def keep(self, engine: Engine) -> str:
        """Store the rows, and return the artifact's name."""
        if self.stored and not self.stored.is_whole():
            self.stored.write(engine.batches("FROM table_rows"), self.notes)
        return self.stored.name if self.stored else ""


@dataclass(frozen=True)
class Inventory:
    labelling: Labelling
    decided_labels: dict[str, DecidedLabels]  # By hash.
    table: ParsedTable
    thesaurus: Thesaurus
    changes: dict[str, int]
    keyword_rules: str
    n_decisions: int
    renames: list[str]
    moves: list[dict[str, Any]]  # Entries for the log of decisions, once the catalog is written.
    vector_descriptors: list[Descriptor]
    sources: Sources | None  # None where the same sources might give another catalog next time.
