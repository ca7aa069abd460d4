"""A source of tags in one file: `a.jpg.caption` lists the tags of `a.jpg`."""

from pathlib import Path

from tagprop.sources.tags.protocol import Findings, TagSource


def read_captions(listing, settings, paths, metadata):
    captions = {path: Path(settings.images, f"{path}.caption") for path in paths}
    found = {path: file.read_text().split() for path, file in captions.items() if file.exists()}
    return Findings(found, notes=[f"Captions read: {len(found)}."])


CAPTIONS = TagSource("captions", read_captions)
