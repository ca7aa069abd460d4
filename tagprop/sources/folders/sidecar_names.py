"""Matching sidecars (XMP, text and JSON files) to photos by their names."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

SUFFIXES = (".xmp", ".txt", ".json")
_DARKTABLE_DUPLICATE = re.compile(r"(.+)_[0-9]{2}(\.[^./]+)\.xmp", re.IGNORECASE)
# Google Takeout cuts long names short, and adds `(1)` or `-edited`. darktable adds `_01`.
_GROUP_KEY_LENGTH = 30
_ADDITION = re.compile(r"(?:\([0-9]*\)?|-[^-\d_]*|_[0-9]{0,2})$")


def name_key(path: str) -> str:
    """The key by which paths are compared: the exact folder, and the file's name in any letter case."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + unicodedata.normalize("NFC", name).casefold()


def photo_group_key(path: str) -> str:
    """A key that a photo shares with its RAW file and all possible sidecars, so that one task gets them."""
    key = name_key(posixpath.basename(path)).partition(".")[0][:_GROUP_KEY_LENGTH]
    while addition := _ADDITION.search(key):
        key = key[: addition.start()]
    return key


def stem_name(path: str, suffix: str = ".xmp") -> str:
    return posixpath.splitext(path)[0] + suffix


def name_for(tool: str | None, path: str) -> str:
    """The name of the sidecar that a photo tool reads first: `a.xmp` in Lightroom, else `a.jpg.xmp`."""
    return stem_name(path) if tool == "lightroom" else f"{path}.xmp"


class SidecarIndex:
    """Looks up the sidecars of photos. `companions` and `owners` are those of the `Listing`."""

    def __init__(
        self,
        sidecars: Iterable[str],
        photos: Iterable[str],
        companions: Mapping[str, str],
        owners: Mapping[str, str],
    ) -> None:
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for path in sidecars:
            self._by_key[name_key(path)].append(path)
        self._raws: dict[str, list[str]] = defaultdict(list)
        for raw, photo in sorted(companions.items()):
            self._raws[photo].append(raw)
        self._images, self._companions, self._owners = set(photos), companions, owners

    def of(self, path: str) -> list[str]:
        """The XMP sidecars of a photo or RAW file, with `a.jpg.xmp` before `a.xmp`."""
        photo = self._companions.get(path, path)
        by_stem = [name for name in self.named(stem_name(path)) if self._owners.get(name, photo) == photo]
        return self.named(f"{path}.xmp") + by_stem

    def raws_of(self, path: str) -> list[str]:
        """The companion RAW files of a JPEG or HEIC file."""
        return self._raws.get(path, [])

    def of_all_files(self, path: str, files_of: Callable[[str], list[str]]) -> list[str]:
        """The sidecars that `files_of` finds for a photo and for its RAW files, without repeats."""
        found = (name for file in (path, *self.raws_of(path)) for name in files_of(file))
        return list(dict.fromkeys(found))

    def duplicates_of(self, path: str) -> list[str]:
        """The sidecars of darktable's other versions of a photo, as `a_01.jpg.xmp`."""
        return self._duplicates.get(name_key(path), []) if self._duplicates else []

    def has_any(self, suffix: str) -> bool:
        return any(key.endswith(suffix) for key in self._by_key)

    def is_shared(self, sidecar: str, path: str) -> bool:
        """Whether a sidecar that is named after the photo `path` belongs to another photo, or to both."""
        if sidecar in self._owners:
            return self._owners[sidecar] != self._companions.get(path, path)
        return self._n_photos_by_sidecar[name_key(sidecar)] > 1

    def named(self, name: str) -> list[str]:
        """The sidecars that exist under a name, in any letter case."""
        if not (found := self._by_key.get(name_key(name))):
            return []
        # If both a.jpg and A.jpg exist, each keeps the sidecar that is spelt like it.
        stems = {path: path.rpartition(".")[0] for path in found}
        exact = [path for path in found if stems[path] == name.rpartition(".")[0]]
        return exact or [path for path in found if stems[path] not in self._images]

    @cached_property
    def _n_photos_by_sidecar(self) -> Counter[str]:
        return Counter(name_key(name) for path in self._images for name in (f"{path}.xmp", stem_name(path)))

    @cached_property
    def _duplicates(self) -> dict[str, list[str]]:
        numbered = {key: parts for key in self._by_key if (parts := _DARKTABLE_DUPLICATE.fullmatch(key))}
        photos = set(map(name_key, [*self._images, *self._companions])) if numbered else set()
        duplicates: dict[str, list[str]] = defaultdict(list)
        for key, parts in sorted(numbered.items()):
            if key.removesuffix(".xmp") not in photos:
                duplicates[parts[1] + parts[2]] += self._by_key[key]
        return duplicates
