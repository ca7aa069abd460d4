"""Learning from when, where and how a photo was taken. See docs/explanation/facts.md. Needs `fast`.

The photos are copied under meaningless names, as the archive's paths name its countries. A run never sees the
tags of the photos that are measured: to it they are untagged.
"""

import csv
import hashlib
import shutil
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from sklearn.metrics import average_precision_score

import tagprop
from tagprop.cluster.in_process import InProcessCluster
from tagprop.cluster.observer import Observer

from .common import DATA

# The archive's names of places, by the trips on which they can be right. These lists are model-labelled.
_HAMBURG = "hamburg;hh;altona;ottensen;alster;wandse"
PLACES_OF_TRIP = {
    "scotland-2015": "scotland;mull;isle;edinburgh;highlands;tobermory;kingshouse;calton hill;lomond;lismore;"
    "national museum;buachaille etive mor;inner hebrids;bonnington;old town;drymen;inversnaid;inveroran;"
    "west highland way;blackmount;blackwater;nevis;fort williams;ness;urquhart;duart;dervaig;ulva;greyfriars",
    "nepal-2016": "nepal;annapurna;machhapuchhre;gorkha;bandipur;manakamana;"
    "kathmandu;thamel;ghandruk;pokhara",
    "eastbourne-england-2016": "england;eastbourne;seven sisters;beachy head",
    "random-hamburg-2015": _HAMBURG,
    "winter-hamburg-2018": _HAMBURG,
    "munich-venice-pt1": "",
}
PLACES = {place for places in PLACES_OF_TRIP.values() for place in places.split(";") if place}
CAMERAS = {"nikon", "d300s", "nikon d300s"}
OTHER_UNSEEN = {"50mm", "summer", "winter", "long exposure", "^nikon"}
# The towns and countries that the archive's photos with GPS are tagged with, and some where none was taken.
NAMED = ("scotland", "england", "edinburgh", "eastbourne", "tobermory", "hamburg", "altona", "ottensen")
ELSEWHERE = ("Wales", "Irland", "Frankreich", "Glasgow", "London", "Berlin", "Brighton", "Norway")
MIN_MEASURED = 3

Tags = dict[str, set[str]]  # By path.


@dataclass(frozen=True)
class Photos:
    folder: Path
    images: Path
    truth: Tags
    training: frozenset[str]
    trips: dict[str, str]

    @classmethod
    def of(cls, folder: Path, name: str, flat: bool = True) -> "Photos":
        source, folder = DATA / name / "images", folder / f"{name}-{'flat' if flat else 'folders'}"
        with (DATA / name / "tags.csv").open() as file:
            rows = list(csv.DictReader(file))
        paths = {path.relative_to(source).as_posix() for path in source.rglob("*.jpg")}
        untagged = sorted(paths - {row["path"] for row in rows})
        rows += [{"path": path, "tags": "", "split": ""} for path in untagged]
        (folder / "images").mkdir(parents=True, exist_ok=True)
        for row in rows:
            row["trip"] = row["path"].partition("/")[0]
            if flat:
                data = (source / row["path"]).read_bytes()
                row["path"] = f"{int(hashlib.sha256(data).hexdigest()[:12], 16)}.jpg"
                if not (copy := folder / "images" / row["path"]).exists():
                    copy.write_bytes(data)
        truth = {row["path"]: set(filter(None, row["tags"].split(";"))) for row in rows}
        training = frozenset(row["path"] for row in rows if row["split"] == "train")
        trips = {row["path"]: row["trip"] for row in rows}
        return cls(folder, folder / "images" if flat else source, truth, training, trips)

    def run(self, given: Tags, words: Collection[str] = (), **settings: Any) -> tagprop.StoredCollection:
        """Each run takes the last one's store, so that the photos are described once."""
        table, listed = self.folder / "tags.csv", self.folder / "words.txt"
        with table.open("w", newline="") as file:
            rows = ((path, ";".join(sorted(given.get(path, ())))) for path in self.truth)
            csv.writer(file).writerows([("path", "tags"), *rows])
        listed.write_text("".join(f"{word}\n" for word in words))
        settings = {
            "descriptors": "fast",
            "facts": True,
            "vocabulary": listed if words else "none",
        } | settings
        fixed = {"allow_loss": True, "allow_worse": True, "early_minutes": 0}
        source = {"images": self.images, "tags": table, "store": self.folder / "store"}
        cluster = InProcessCluster(Observer(), n_workers=2, worker_bytes=8e9)
        return tagprop.run(tagprop.Settings(**source, **fixed, **settings), cluster)

    @property
    def given(self) -> Tags:
        return {path: self.truth[path] for path in self.training}

    @property
    def measured(self) -> list[str]:
        return sorted(path for path, tags in self.truth.items() if tags and path not in self.training)


def exported(stored: tagprop.StoredCollection) -> set[tuple[str, str]]:
    return {(row["path"], row["tag"]) for row in stored.proposals().to_pylist()}


def average_precisions(
    photos: Photos, stored: tagprop.StoredCollection, paths: list[str]
) -> dict[str, float]:
    scores = {(row["path"], row["tag"]): row["score"] for row in stored.proposals("all").to_pylist()}
    counts = Counter(tag for path in paths for tag in photos.truth[path])
    return {
        tag: average_precision_score(
            [tag in photos.truth[path] for path in paths], [scores.get((path, tag), 0) for path in paths]
        )
        for tag in stored.vocabulary
        if counts[tag] >= MIN_MEASURED
    }


def right_and_found(pairs: set[tuple[str, str]], true: set[tuple[str, str]]) -> dict[str, float]:
    return {"right": len(pairs & true) / max(len(pairs), 1), "found": len(pairs & true) / max(len(true), 1)}


def on_tagged_trips(photos: Photos, paths: list[str], **settings: Any) -> dict[str, Any]:
    stored = photos.run(photos.given, **settings)
    precisions, pairs = average_precisions(photos, stored, paths), exported(stored)
    seen = set(stored.vocabulary) - PLACES - CAMERAS - OTHER_UNSEEN
    figures: dict[str, Any] = {}
    for name, tags in {"places": PLACES, "cameras": CAMERAS, "seen": seen}.items():
        if measured := [precisions[tag] for tag in tags if tag in precisions]:
            true = {
                (path, tag) for path in paths for tag in photos.truth[path] & tags & set(stored.vocabulary)
            }
            proposed = {(path, tag) for path, tag in pairs if path in paths and tag in tags}
            figures[name] = {
                "tags": len(measured),
                "map": np.mean(measured),
                **right_and_found(proposed, true),
            }
    return figures


def on_untagged_trips(
    photos: Photos, trips: Collection[str] = PLACES_OF_TRIP, **settings: Any
) -> dict[str, Any]:
    """Each trip in turn has no tags. Gives the fractions of its photos with a wrong place or camera."""
    cameras = {
        path: Image.open(photos.images / path).getexif().get(ExifTags.Base.Model) for path in photos.truth
    }
    figures = {}
    for trip in trips:
        places = PLACES_OF_TRIP[trip]
        paths = {path for path in photos.truth if photos.trips[path] == trip}
        given = {path: tags for path, tags in photos.given.items() if path not in paths}
        pairs = [(path, tag) for path, tag in exported(photos.run(given, **settings)) if path in paths]
        misplaced = {path for path, tag in pairs if tag in PLACES and tag not in places.split(";")}
        with_nikon = {path for path, tag in pairs if tag in CAMERAS}
        of_others = {path for path in paths if "D300S" not in (cameras[path] or "")}
        figures[trip] = {
            "wrong place": len(misplaced) / len(paths),
            "wrong camera": len(with_nikon & of_others) / len(of_others) if of_others else None,
            "camera found": len(with_nikon - of_others) / len(paths - of_others)
            if paths - of_others
            else None,
        }
    return figures


def by_names_alone(photos: Photos, **settings: Any) -> dict[str, float]:
    """The owner's keywords are the truth. They are incomplete, so some right tags count as wrong."""
    located = [
        path
        for path in photos.truth
        if Image.open(photos.images / path).getexif().get_ifd(ExifTags.IFD.GPSInfo)
    ]
    pairs = {
        pair for pair in exported(photos.run({}, [*NAMED, *ELSEWHERE], **settings)) if pair[0] in located
    }
    return right_and_found(
        pairs, {(path, tag) for path in located for tag in photos.truth[path] if tag in NAMED}
    )


def with_times_only(photos: Photos) -> Photos:
    folder = photos.folder.with_name("archive-times")
    if not (folder / "images").exists():
        for path in shutil.copytree(photos.images, folder / "images").iterdir():
            image, exif = Image.open(path), Image.Exif()
            taken = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
            image.load()
            image.save(path, exif=exif, quality="keep")
    return replace(photos, folder=folder, images=folder / "images")


def measure(folder: Path) -> dict[str, Any]:
    archive, walks = Photos.of(folder, "archive"), Photos.of(folder, "walks")
    others = {"folders": Photos.of(folder, "archive", flat=False), "times only": with_times_only(archive)}
    figures: dict[str, Any] = {}
    for name, settings in {"pixels alone": {"facts": False}, "facts": {}}.items():
        figures[name] = {
            "walks": on_tagged_trips(walks, walks.measured, **settings)["seen"],
            "archive": on_tagged_trips(archive, archive.measured, **settings),
            "untagged trips": on_untagged_trips(archive, **settings),
            "names": by_names_alone(archive, **settings),
        }
    for name, photos in others.items():
        figures[name] = on_tagged_trips(photos, photos.measured) | {
            "untagged trips": on_untagged_trips(photos)
        }
    return figures
