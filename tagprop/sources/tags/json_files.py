"""Tags in a JSON file beside each image, as Google Takeout and ExifTool write one."""

import json
from collections.abc import Sequence
from functools import partial

from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.metadata.sidecars import read_sidecar
from tagprop.sources.tags import exiftool_json, takeout
from tagprop.sources.tags.flat_items import split_flat_keywords
from tagprop.sources.tags.protocol import Findings, Metadata
from tagprop.sources.tags.sidecar_tags import add_keywords, is_readable
from tagprop.sources.xmp.keywords import Keywords
from tagprop.sources.xmp.packets import BrokenXmp
from tagprop.store.files.locations import Location

MAX_BYTES = 2**20
_IN_THE_BIN = (
    "Images that Google Photos had in its bin, and that are read like any others: {}. --exclude leaves "
    "their folder out."
)


def read_tags(listing: Listing, settings: Settings, paths: Sequence[str], metadata: Metadata) -> Findings:
    names, findings = listing.sidecar_names, Findings()
    if not names.has_any(".json"):
        return findings
    sidecars = {path: names.of_all_files(path, partial(takeout.file_of, names)) for path in paths}
    parsed = metadata.parse_sidecars(sidecars, read_json)
    for path, files in sidecars.items():
        for name in files:
            found = parsed[name]
            if not is_readable(findings, path, name, found):
                continue
            if takeout.IN_THE_BIN in found.doubts:
                findings.doubts.count(_IN_THE_BIN, path)
            if not found.owned:
                findings.passed_over.count("JSON files in which no keyword or person was found", name)
            elif found.has_only_people:
                add_keywords(findings, path, found.owned, are_people=True)
                findings.read.count("people in a JSON file", path)
            else:
                add_keywords(findings, path, split_flat_keywords(found.owned, settings, findings))
                findings.read.count("keywords in ExifTool's JSON", path)
    return findings


def read_json(location: Location) -> Keywords:
    """Read the keywords and date of a JSON sidecar. Another program's JSON file gives none."""
    data = read_sidecar(location, MAX_BYTES)
    try:
        document = json.loads(data) if len(data) <= MAX_BYTES else None  # No sidecar is so large.
    except (ValueError, RecursionError):
        return Keywords(problem="it is not valid JSON")
    # ExifTool prints a list, even for one photo.
    document = document[0] if isinstance(document, list) and len(document) == 1 else document
    if not isinstance(document, dict):
        return Keywords()
    if not exiftool_json.is_from_exiftool(document):
        return takeout.keywords_in(document)
    try:
        return exiftool_json.keywords_in(document)
    except BrokenXmp as error:
        return Keywords(problem=str(error))
