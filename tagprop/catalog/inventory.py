"""The inventory: what a scan found. It waits on the driver's disk until the catalog is written."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.engine import Engine
from tagprop.catalog.labelling import Labelling
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.store.artifact import Artifact, Record
from tagprop.store.manifest import Descriptor

TABLES = ("files", "images", "vector_rows")  # The last has each content's row in each file of vectors.
_DECIDED_FILE = "decided-labels.json"
_LABELS_BY_SHA256 = TypeAdapter(dict[str, DecidedLabels])


class Sources(Record):
    """Fingerprints of what a scan read."""

    key: str  # One fingerprint of the inputs outside the images' folder.
    folders: list[int]  # A fingerprint of each folder's files, sorted.


class InventorySummary(Record):
    labelling: Labelling
    thesaurus: Thesaurus
    changes: dict[str, int] = {}
    keyword_rules: str = ""
    n_decisions: int = 0
    renames: list[str] = []
    moves: list[dict[str, Any]] = []  # Entries for the log of decisions, once the catalog is written.
    vector_descriptors: list[Descriptor] = []
    sources: Sources | None = None  # None where the same sources might give another catalog next time.


class Inventory(Artifact[InventorySummary]):
    kind = "inventory"

    def write(
        self, engine: Engine, decided_labels: Mapping[str, DecidedLabels], summary: InventorySummary
    ) -> None:
        (self.location / _DECIDED_FILE).write(_LABELS_BY_SHA256.dump_json(dict(decided_labels)))
        for name in TABLES:
            engine.save(name, self._file_of(name))
        self.seal(0, summary)

    def lend(self, engine: Engine) -> None:
        """Give the engine a view of each table."""
        for name in TABLES:
            engine.view(name, self._file_of(name))

    def decided_labels(self) -> dict[str, DecidedLabels]:
        return _LABELS_BY_SHA256.validate_json(self.read(_DECIDED_FILE))

    def _file_of(self, name: str) -> str:
        return (self.location / f"{name}.parquet").url
