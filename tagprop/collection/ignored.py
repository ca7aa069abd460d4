"""Folders that hold no originals: waste baskets, snapshots, and the previews of photo libraries."""

_NAMES = {"@eadir", "#recycle", "#snapshot", "@sharebin", "@sharesnap", "@tmp"}  # Synology's.
_NAMES |= {"@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"}  # QNAP's and NetApp's.
_NAMES |= {"$recycle.bin", "recycler", "system volume information", "lost+found"}
_NAMES |= {"__macosx", "network trash folder", "temporary items"}
_PREVIEWS = (".lrdata", ".lrcat-data", ".lrprev")  # Lightroom's.
# Those of Apple's programs, and of Capture One.
_LIBRARIES = (
    *(".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", "iphoto library"),
    ".cocatalog",
)
_ORIGINALS = ("originals", "masters")
# A folder by its parent's name: the caches of Capture One, PhotoPrism, Piwigo and Kodi.
_CACHES = {("captureone", "cache"), ("cache", "thumbnails"), ("_data", "i"), ("userdata", "thumbnails")}
# A file that marks a folder as a cache, with the names that the folder must then have, if any.
_MARKERS = {"CACHEDIR.TAG": (), ".immich": ("thumbs", "encoded-video", "profile")}


def holds_no_originals(parent: str, name: str) -> bool:
    """`parent` is the name of the folder that it lies in."""
    parent, name = parent.lower(), name.lower()
    if parent.endswith(_LIBRARIES):
        return name not in _ORIGINALS
    is_of_nextcloud = parent.startswith("appdata_") and name == "preview"
    return name in _NAMES or name.endswith(_PREVIEWS) or (parent, name) in _CACHES or is_of_nextcloud


def is_marked(name: str, entries: set[str]) -> bool:
    return any(marker in entries and (not names or name in names) for marker, names in _MARKERS.items())
