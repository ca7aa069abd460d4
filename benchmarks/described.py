"""The collections on which `fast` is measured."""

from dataclasses import replace
from pathlib import Path

from . import clipart, specialist
from .common import DATA
from .few_tags import Archive

# No image shows these, and no constant was fitted with them.
ABSENT_WORDS = ("hovercraft", "armadillo", "trombone", "stethoscope", "space shuttle", "abacus")


def described_with_fast(folder: Path) -> dict[str, Archive]:
    sources = {
        name: (DATA / name / "images", DATA / name / "tags.csv") for name in ("flickr", "objects", "corel5k")
    }
    sources |= {
        "garments": specialist.garments(folder),
        "crops": specialist.crops(folder),
        "clipart": clipart.prepare(folder, 3),
    }
    archives = {name: Archive.of(folder / "fast" / name, *source, "fast") for name, source in sources.items()}
    # Every photo of Objects shows a person.
    tags = {path: [tag for tag in tags if tag != "person"] for path, tags in archives["objects"].tags.items()}
    archives["objects"] = replace(archives["objects"], tags=tags)
    return {name: replace(archive, absent_words=ABSENT_WORDS) for name, archive in archives.items()}
