"""A source of tags in one file: `a.jpg.caption` lists the tags of `a.jpg`."""

from pathlib import Path

from tagprop.sources.tables.tag_tables import Annotation
from tagprop.sources.tags.protocol import Findings


class Captions:
    name = "captions"

    def is_used(self, settings):
        return settings.reads_keywords

    def open(self, settings, listing):
        def read(paths, metadata):
            captions = {path: Path(settings.images, f"{path}.caption") for path in paths}
            found = {
                path: Annotation(file.read_text().split()) for path, file in captions.items() if file.exists()
            }
            return Findings(found, notes=[f"Captions read: {len(found)}."])

        return read
