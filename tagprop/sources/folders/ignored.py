"""Folders that hold no originals: waste baskets, snapshots, and the previews of photo libraries."""

from collections.abc import Collection

from tagprop.sources.folders.sidecar_names import name_key

_NAMES = {"@eadir", "#recycle", "#snapshot", "@sharebin", "@sharesnap", "@tmp"}  # Synology's.
_NAMES |= {"@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"}  # QNAP's and NetApp's.
_NAMES |= {"$recycle.bin", "recycler", "system volume information", "lost+found"}
_NAMES |= {"__macosx", "network trash folder", "temporary items"}
_NAMES |= {"files_trashbin", "files_versions"}  # Nextcloud's and ownCloud's.
_NAMES |= {"recently deleted"}  # iCloud's.
_PREVIEWS = (".lrdata", ".lrcat-data", ".lrprev")  # Lightroom's.
# The libraries of Apple's programs and of Capture One, in which only the `_ORIGINALS` folders are read.
_LIBRARIES = (
    *(".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", "iphoto library"),
    ".cocatalog",
)
_ORIGINALS = ("originals", "masters")
# Pairs of a parent's and a folder's name: the caches of Capture One, PhotoPrism, Piwigo and Kodi.
_BY_PARENT = {("captureone", "cache"), ("cache", "thumbnails"), ("_data", "i"), ("userdata", "thumbnails")}
# PhotoPrism's JPEG copies of other formats.
_BY_PARENT |= {("storage", "sidecar"), ("photoprism", "sidecar")}
_BY_PARENT |= {("__groupfolders", "trash"), ("__groupfolders", "versions")}  # Nextcloud's.
# Google Takeout names its folders in the language of the account.
_GOOGLES_BINS = {
    *("bin", "trash", "papierkorb", "corbeille", "papelera", "paperera", "cestino", "prullenbak"),
    *("lixeira", "lixo", "kosz", "koš", "kôš", "kuka", "papperskorg", "papperskorgen", "papirkurv"),
    *("roskakori", "çöp kutusu", "sampah", "корзина", "кошик", "ゴミ箱", "휴지통", "回收站", "垃圾桶"),
}
# A file that marks a folder as a cache, with the names that the folder must then have, if any.
_MARKERS = {"CACHEDIR.TAG": (), ".immich": ("thumbs", "encoded-video", "profile")}


def holds_no_originals(parent: str, name: str) -> bool:
    """Whether a folder is to be skipped, judging by its name and its parent's name."""
    parent, name = parent.lower(), name_key(name)
    if parent.endswith(_LIBRARIES):
        return name not in _ORIGINALS
    return (
        name in _NAMES
        or name.endswith(_PREVIEWS)
        or (parent, name) in _BY_PARENT
        or (parent.startswith("appdata_") and name == "preview")  # Nextcloud's.
        or ("google" in parent and name in _GOOGLES_BINS)
    )


def is_marked_by_contents(name: str, entries: Collection[str]) -> bool:
    """Whether the file names in a folder show it to be a cache, or a moved bin of Google Takeout."""
    if name_key(name) in _GOOGLES_BINS and any(".supplemental-" in entry for entry in entries):
        return True
    return any(marker in entries and (not names or name in names) for marker, names in _MARKERS.items())
