"""Finding which image `a.xmp` belongs to, where several have the stem `a`.

Adobe's programs say so in `photoshop:SidecarForExtension`. Only the ambiguous sidecars are opened.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tagprop.sources.folders.sidecar_names import name_key, stem_name
from tagprop.sources.folders.walking import suffix_of
from tagprop.sources.metadata.sidecars import read_sidecar
from tagprop.sources.xmp.packets import BrokenXmp, Packet
from tagprop.store.files.locations import Location

_SAME_SUFFIXES = {".jpeg": ".jpg", ".tiff": ".tif", ".heif": ".heic"}


def owners_of(
    root: Location, sidecars: Iterable[str], photos: Iterable[str], companions: Mapping[str, str]
) -> dict[str, str]:
    """Map each ambiguous sidecar to its photo, if it names the extension of that photo or its RAW file."""
    if not (xmp_files := [name for name in sidecars if suffix_of(name) == ".xmp"]):
        return {}
    files_by_sidecar = defaultdict(list)
    for path in (*photos, *companions):
        files_by_sidecar[name_key(stem_name(path))].append(path)
    owners = {}
    for name in xmp_files:
        photo_of = {path: companions.get(path, path) for path in files_by_sidecar.get(name_key(name), ())}
        if len(set(photo_of.values())) > 1:
            kind = _normal_suffix(_extension_in(root / name))
            named = {photo for path, photo in photo_of.items() if _normal_suffix(path) == kind}
            if len(named) == 1:
                owners[name] = named.pop()
    return owners


def _normal_suffix(name: str) -> str:
    return _SAME_SUFFIXES.get(suffix_of(name), suffix_of(name))


def _extension_in(sidecar: Location) -> str:
    try:
        return "".join(Packet(read_sidecar(sidecar)).items("photoshop:SidecarForExtension")[:1])
    except (OSError, BrokenXmp):  # The scan reports that when it reads the keywords.
        return ""
