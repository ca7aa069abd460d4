"""A store as a whole: its published versions, its draft and its artifacts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from tagprop.errors import DamagedError, InputError, RunError
from tagprop.store import records
from tagprop.store.artifact import Artifact
from tagprop.store.artifact_folder import ArtifactFolder
from tagprop.store.conversion.conversion import Conversion
from tagprop.store.conversion.manifests import convert_manifest
from tagprop.store.files.locations import Location
from tagprop.store.lock import Lock
from tagprop.store.manifest import FORMAT, Manifest

_MANIFEST = "manifest.json"
_MARKER = "tagprop-store"
_OUR_NAMES = {
    "versions",
    "pieces",
    "runs",
    "reports",
    "scratch",
    "checkpoints",
    "lock",
    "report.html",
    "draft.json",
    "unused.json",
    "last-scan.json",
    "exported.json",
    "failed-exports.json",
}

SomeArtifact = TypeVar("SomeArtifact", bound=Artifact[Any])


class DamagedManifestError(RunError):
    """A version's manifest is not what was written."""


@dataclass(frozen=True)
class Store:
    location: Location
    # By name, the artifacts that take the place of old ones, in the old manifests that were read so far.
    _conversions: dict[str, Conversion] = field(default_factory=dict, compare=False, repr=False)

    def check_ownership(self) -> None:
        """A run clears out folders with everyday names, so they must be its own."""
        if self.location.is_local and Path(self.location.url).is_file():
            raise InputError(f"The store {self.location} is a file, and must be a folder.")
        names = set(self.location.names())
        if _MARKER not in names and (taken := sorted(names & _OUR_NAMES)):
            raise InputError(
                f"{self.location} is not a store, and has a `{taken[0]}` of its own. Give the store "
                "a new folder."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Mark the folder as a store. A first run that is refused leaves nothing behind."""
        marker, existed = self.marker, self.location.exists()
        if marker.exists():
            yield
            return
        marker.write(b"This folder is a TagProp store.\n")
        try:
            yield
        finally:
            with suppress(OSError):
                if self.location.is_local:
                    with suppress(OSError):
                        Path(self.location.url, "pieces").rmdir()
                if not set(self.location.names()) & _OUR_NAMES:
                    marker.remove()
                    if self.location.is_local and not existed:
                        Path(self.location.url).rmdir()

    @property
    def artifacts_folder(self) -> Location:
        return self.location / "pieces"

    def artifact(self, name: str) -> ArtifactFolder:
        return ArtifactFolder(self.artifacts_folder / name)

    def open(self, kind: type[SomeArtifact], name: str) -> SomeArtifact:
        """An artifact for reading. One that the store has only in an old format is converted on the side."""
        conversion = self._conversions.get(name)
        return kind((conversion.opened() if conversion else self.artifact(name)).location)

    def convert(self, manifest: Manifest) -> None:
        """Write into the store what a manifest of an old format lacks. Any other manifest lacks nothing."""
        for conversion in filter(None, map(self._conversions.get, manifest.artifacts())):
            conversion.make_permanent()

    def unconverted(self, name: str) -> list[str]:
        """The old artifacts that the store has in the place of one. Empty where it has that one itself."""
        conversion = self._conversions.get(name)
        return conversion.source_names() if conversion and not conversion.in_store.has_seal() else []

    def artifact_for(self, kind: type[SomeArtifact], *inputs: object) -> SomeArtifact:
        """The artifact that today's algorithms make from these inputs, whether it is written yet or not."""
        return kind.of_inputs(self.artifacts_folder, *inputs)

    def artifact_names(self) -> list[str]:
        return self.artifacts_folder.names("[a-z-]+(-[0-9a-f]+)+")

    def versions(self) -> list[int]:
        return [int(name) for name in (self.location / "versions").names("[0-9]+") if self._has(name)]

    def _has(self, version: str) -> bool:
        # Some object stores go on listing a folder after its last file is removed.
        return (self.location / "versions" / version / _MANIFEST).exists()

    def version_location(self, version: int) -> Location:
        return self.location / "versions" / f"{version:06}"

    def latest(self) -> Manifest | None:
        """The newest manifest that can be read. Readers ask `Snapshot.published`, which checks its files."""
        versions = self.versions()
        for version in reversed(versions[1:]):
            with suppress(DamagedManifestError):
                return self.manifest(version)
        return self.manifest(versions[0]) if versions else None

    def published(self) -> Manifest:
        if manifest := self.latest():
            return manifest
        advice = (
            "`tagprop health` says how its runs went" if self.is_claimed else "Make one with `tagprop run`"
        )
        raise InputError(f"There is no store with results at {self.location}. {advice}.")

    def manifest(self, version: int) -> Manifest:
        location = self.version_location(version) / _MANIFEST
        try:
            data = location.read()
            found = json.loads(data)["format"]
            if found > FORMAT:
                raise InputError(
                    f"The store at {self.location} has format {found}, and this TagProp reads formats up to "
                    f"{FORMAT}. Upgrade TagProp."
                )
            fields = records.decode(data, location)
        except FileNotFoundError:
            kept = ", ".join(map(str, self.versions()))
            raise InputError(f"The store has no version {version}. It keeps these: {kept}.") from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, DamagedError):
            advice = "Restore it, or delete its folder and run again."
            raise DamagedManifestError(f"The manifest {location} is damaged. {advice}") from None
        # A run drops a damaged version, so a manifest whose checksum holds must never count as one.
        return self._parse(fields, found)

    def _parse(self, fields: dict[str, Any], stored_format: int) -> Manifest:
        if stored_format == FORMAT:
            return Manifest.model_validate(fields)
        manifest, conversions = convert_manifest(fields, self.artifacts_folder)
        self._conversions.update(conversions)
        return manifest

    def can_read(self, version: int) -> bool:
        """Whether a version's manifest is undamaged."""
        try:
            self.manifest(version)
        except DamagedManifestError:
            return False
        return True

    def publish(self, manifest: Manifest, after: int, lock: Lock) -> Manifest:
        """Make `manifest` the version that follows `after`, provided that no one else has."""
        lock.confirm()
        manifest = manifest.changed(version=after + 1, created=now())
        data = records.encode(manifest.model_dump(), format=FORMAT)
        if max(self.versions(), default=0) != after or not self.version_location(after + 1).claim(
            _MANIFEST, data
        ):
            raise RunError("Another run published while this one worked, so this one published nothing.")
        return manifest

    @property
    def marker(self) -> Location:
        return self.location / _MARKER

    @property
    def is_claimed(self) -> bool:
        return self.marker.exists()

    @property
    def current_proposals(self) -> Location:
        return self.location / "current-proposals.parquet"

    @property
    def log_mark(self) -> Location:
        """Says which log of decisions is this store's own."""
        return self.location / "tagprop-decisions.json"

    @property
    def report_location(self) -> Location:
        return self.location / "report.html"

    @property
    def scratch(self) -> Location:
        return self.location / "scratch"

    @property
    def draft_location(self) -> Location:
        return self.location / "draft.json"

    def save_draft(self, draft: Manifest, is_refit: bool) -> None:
        """Note the codebooks and segments, so that the next run keeps their work whatever files arrive."""
        self.draft_location.write(
            records.encode({"manifest": draft.model_dump(), "is_refit": is_refit}, format=FORMAT)
        )

    def draft_after(self, version: int) -> tuple[Manifest | None, bool]:
        with suppress(DamagedError, FileNotFoundError):
            data = self.draft_location.read()
            stored = records.decode(data, self.draft_location)
            if stored["manifest"]["parent"] == version:
                return self._parse(stored["manifest"], json.loads(data)["format"]), stored["is_refit"]
        return None, False


def now(seconds_later: float = 0) -> str:
    return (datetime.now(UTC) + timedelta(seconds=seconds_later)).isoformat(timespec="seconds")
