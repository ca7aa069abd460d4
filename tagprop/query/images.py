"""One version's images: from a hash or a path to the id, and from the id to a name or a thumbnail."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tagprop.catalog.matching import find_paths
from tagprop.compiled import Array, Ids
from tagprop.errors import InputError
from tagprop.model.boxes import Box
from tagprop.sources.decoding.contents import Content, as_jpeg, still
from tagprop.sources.decoding.films import is_film
from tagprop.sources.decoding.images import scaled
from tagprop.sources.decoding.limits import MAX_BYTES, Undecodable
from tagprop.sources.files import sha256_of
from tagprop.store.files.locations import Location, printable
from tagprop.store.snapshot import Snapshot

_CROPPED_SIDE, _SURROUNDINGS = 1280, 0.7
GONE = "This image is no longer in the collection. It may have been edited or deleted."


class NotFound(InputError):
    pass


class ImageLookup:
    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog, self._folder = snapshot.catalog, snapshot.manifest.settings["images"]

    def id_of(self, sha256: str) -> int:
        return self.ids_of([sha256])[0]

    def ids_of(self, sha256s: Sequence[str]) -> list[int]:
        ids = self._catalog.ids_of(sha256s)
        if ids.keys() != set(sha256s):
            raise NotFound(GONE)
        return [ids[sha256] for sha256 in sha256s]

    def id_at(self, written: str) -> int:
        """Find the image at a path in the collection, as a person would write it."""
        if (image_id := self.ids_at([written]).get(written)) is None:
            raise InputError(f"The collection has no image at {printable(written)}.")
        return image_id

    def ids_at(self, written: Sequence[str]) -> dict[str, int]:
        """As `id_at`, for each of the paths that has an image."""
        paths = {text: printable(text) for text in written}
        ids = self._catalog.ids_at(list(paths.values()))
        if inexact := [text for text in written if paths[text] not in ids]:
            matched = find_paths(self._catalog, [paths[text] for text in inexact], self._folder)
            paths |= {text: matched.get(paths[text], "") for text in inexact}
            ids |= self._catalog.ids_at([paths[text] for text in inexact])
        return {text: ids[path] for text, path in paths.items() if path in ids}

    def named(self, ids: Ids | Sequence[int]) -> list[dict[str, Any]]:
        """Give each image's hash and first path, by which users know it."""
        pairs = zip(self._catalog.sha256s(ids), self._catalog.first_paths(ids), strict=True)
        return [{"image": sha256, "path": path} for sha256, path in pairs]

    def for_grid(self, sha256s: Sequence[str], folder: str) -> list[dict[str, Any]]:
        """Give each image's path within a folder, and its width over its height where its header has them."""
        ids, found = np.array(self.ids_of(sha256s), np.int32), []
        for paths, facts in zip(
            self._catalog.paths(ids), self._catalog.values("files", "facts", ids), strict=True
        ):
            path = next((path for path in paths if path.startswith(f"{folder}/")), paths[0])
            found.append(
                {"path": printable(path), "aspect_ratio": json.loads(facts[0] or "{}").get("aspect_ratio")}
            )
        return found

    def thumbnail(self, sha256: str, side: int, time: float | None = None, box: Box | None = None) -> bytes:
        """Make a small JPEG of an image, of a film at a time, or of the surroundings of a box."""
        content, path = self.content(sha256)
        try:
            rgb = still(content, _CROPPED_SIDE if box else side, path, time)
        except (OSError, Undecodable) as error:
            raise NotFound(f"{printable(path)} cannot be shown: {error}.") from None
        return as_jpeg(scaled(_around(rgb, box), side) if box else rgb)

    def content(self, sha256: str) -> tuple[Content, str]:
        """The file that the store knows and its path, never another there. A film is told by its size."""
        ids = np.array([self.id_of(sha256)], np.int32)
        [paths] = self._catalog.paths(ids)
        if not self._folder:
            raise NotFound("This store has vectors, and no image files to show.")
        for path in paths:
            with suppress(OSError), (location := Location(self._folder) / path).open() as file:
                if is_film(path):
                    if file.seek(0, io.SEEK_END) in self._catalog.values("files", "size", ids)[0]:
                        return location, path
                elif sha256_of(data := file.read(MAX_BYTES)) == sha256:
                    return data, path
        with suppress(OSError):
            if Location(self._folder).names():
                raise NotFound(
                    f"{printable(paths[0])} has moved or changed since the last run, or cannot be read."
                )
        raise NotFound(
            f"The photos' folder, {printable(self._folder)}, is not there. Is its drive connected?"
        )


def _around(rgb: Array, box: Box) -> Array:
    """A square that holds a box and some of its surroundings, as far as the image reaches."""
    start, end = np.reshape(box, (2, 2)) * rgb.shape[1::-1]
    centre, reach = (start + end) / 2, max(_SURROUNDINGS * (end - start).max(), 1)
    (x0, y0), (x1, y1) = np.maximum(centre - reach, 0).astype(int), np.ceil(centre + reach).astype(int)
    return rgb[y0:y1, x0:x1]
