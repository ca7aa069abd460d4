"""Which sidecars belong to which photo."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property


def name_key(path: str) -> str:
    """The folder must match exactly, and the file's name in any letter case."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + unicodedata.normalize("NFC", name).casefold()


def stem_name(path: str) -> str:
    return f"{posixpath.splitext(path)[0]}.xmp"


class Sidecars:
    def __init__(self, sidecars: Iterable[str], photos: Iterable[str], companions: Mapping[str, str]) -> None:
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for path in sidecars:
            self._by_key[name_key(path)].append(path)
        self._raws = {photo: raw for raw, photo in companions.items()}
        self._images = set(photos)
        self._found: dict[str, list[str]] = {}

    def of(self, path: str) -> list[str]:
        """The photo's sidecars, with `a.jpg.xmp` before `a.xmp`."""
        if path not in self._found:
            self._found[path] = self._named(f"{path}.xmp") + self._named(stem_name(path))
        return self._found[path]

    def of_raw(self, path: str) -> list[str]:
        """The sidecars of the RAW file that this JPEG stands for."""
        return self._named(f"{self._raws[path]}.xmp") if path in self._raws else []

    def all_of(self, path: str) -> list[str]:
        return self.of(path) + self.of_raw(path)

    def is_shared(self, sidecar: str) -> bool:
        return self._claims[name_key(sidecar)] > 1

    @cached_property
    def _claims(self) -> Counter[str]:
        return Counter(name_key(name) for path in self._images for name in (f"{path}.xmp", stem_name(path)))

    def _named(self, name: str) -> list[str]:
        found = self._by_key.get(name_key(name), [])
        # Of a.jpg and A.jpg, each keeps the sidecar that is spelt like it.
        exact = [path for path in found if path[:-4] == name[:-4]]
        return exact or [path for path in found if path[:-4] not in self._images]
