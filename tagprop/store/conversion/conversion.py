"""Where and when an old artifact is converted: into the store by a run, and elsewhere by a reader."""

import logging
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tagprop.errors import DamagedError
from tagprop.store.artifact import Artifact
from tagprop.store.artifact_folder import ArtifactFolder
from tagprop.store.conversion.artifacts import borrowed_by
from tagprop.store.files.locations import Location

_ONE_AT_A_TIME = threading.RLock()  # The page's threads may all ask for one artifact at once.


@dataclass(frozen=True)
class Conversion:
    """An old artifact, and the new one that takes its place. The seal of the new one is written last."""

    source: ArtifactFolder
    in_store: Artifact[Any]  # It does not exist until a run has converted the source.
    write: Callable[..., None]  # Takes the source, the target, and then the converted `helper` if any.
    helper: "Conversion | None" = None  # The catalog or the items that say which image each old row is.

    def source_names(self) -> list[str]:
        """The old artifacts that must be kept until the store has the new one."""
        with suppress(DamagedError):
            return [self.source.name, *borrowed_by(self.source)]
        return [self.source.name]

    def opened(self) -> Artifact[Any]:
        """The new artifact, from the store or else from a temporary folder.

        Where the sources are known to be damaged, the artifact is given as one that the store has lost.
        """
        if self.in_store.has_seal() or not self._is_possible():
            return self.in_store
        with _ONE_AT_A_TIME:
            folder = _workspace(self.in_store.location.parent.parent).dir_path
            return self._write_to(type(self.in_store)(Location(folder) / self.in_store.name))

    def make_permanent(self) -> None:
        """Convert into the store. Damaged sources are marked, so that the run computes them again."""
        try:
            if self._is_possible():
                self._write_to(self.in_store)
        except DamagedError:
            for source in self._sources():
                source.verify()

    def _write_to(self, target: Artifact[Any]) -> Artifact[Any]:
        if not target.is_whole():
            self.write(self.source, target, *([self.helper.opened()] if self.helper else []))
        return target

    def _is_possible(self) -> bool:
        has_helper = not self.helper or self.helper.in_store.is_whole() or self.helper._is_possible()
        return has_helper and all(source.is_whole() for source in self._sources())

    def _sources(self) -> list[ArtifactFolder]:
        return [ArtifactFolder(self.source.location.parent / name) for name in self.source_names()]


@cache
def _workspace(store: Location) -> Any:
    """This process's folder for one store. Dask removes it at exit, or later if the process is killed."""
    from distributed.diskutils import WorkSpace  # Slow to load, and only an old store needs it here.

    logging.getLogger("tagprop").warning(
        f"{store} has results in an older format, which are converted for this command alone. "
        "The next `tagprop run` converts the newest version for good."
    )
    return WorkSpace(str(Path(tempfile.gettempdir(), "tagprop-converted"))).new_work_dir()
