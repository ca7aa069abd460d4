"""Arrays that a command leaves for the next, which can always compute them again."""

import io
import zipfile
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

import tagprop
from tagprop.compiled import Array
from tagprop.store.artifacts.votes import ProposalTable
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot

_VERSION = 2  # Raise it when the arrays change their form.
_FAULTS = OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error


class Checkpoints:
    """Each file holds a fingerprint of its version and its `inputs`, and is passed over if that differs."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._folder, self._manifest = snapshot.store.location / "checkpoints", snapshot.manifest

    def load(self, name: str, *inputs: Any) -> dict[str, Array] | None:
        """Give None for a file that is missing, damaged or out of date. The ZIP format has checksums."""
        with suppress(*_FAULTS):
            with zipfile.ZipFile(io.BytesIO((self._folder / f"{name}.npz").read())) as archive:
                arrays = {
                    member.removesuffix(".npy"): np.load(io.BytesIO(archive.read(member)), allow_pickle=False)
                    for member in archive.namelist()
                }
            if arrays.pop("key") == self._key(inputs, sorted(arrays)):
                return arrays
        return None

    def save(self, name: str, *inputs: Any, **arrays: Any) -> None:
        data = io.BytesIO()
        np.savez(data, key=self._key(inputs, sorted(arrays)), **arrays)
        with suppress(OSError):  # A reviewer may have no right to write in the store.
            (self._folder / f"{name}.npz").write(data.getvalue())

    def _key(self, *inputs: Any) -> str:
        return fingerprint(
            _VERSION, tagprop.__version__, ProposalTable.version, self._manifest.model_dump(), *inputs
        )
