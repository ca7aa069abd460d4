"""The owner's side of the soak test: the files, the tag table and the decisions, as they should be."""

import csv
import hashlib
import shutil
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from tagprop.synthetic import draw_scene

_CHANGES = ("add", "move", "retag", "delete")
_TAGS_DECIDED = ("sea", "boat", "sunset", "favourite")  # No image is given the last.


class Picture(NamedTuple):
    sha256: str
    true_tags: tuple[str, ...]
    tags: tuple[str, ...]


class Choice(NamedTuple):
    sha256: str
    tag: str
    action: str


class Archive:
    def __init__(self, folder: Path, random: Any, n_images: int) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        self.folder, self._random, self._numbers = folder, random, count()
        self.images, self.table, self.store = (folder / name for name in ("images", "tags.csv", "store"))
        self.pictures: dict[str, Picture] = {}
        self.states: list[dict[str, Picture]] = []  # Since the one that is published, which comes first.
        self.decided_labels: dict[tuple[str, str], str] = {}
        self.decision_ids: set[str] = set()
        self.n_changes: Counter[str] = Counter()
        for _ in range(n_images):
            self._add()
        self._save()

    @property
    def settings(self) -> dict[str, Any]:
        source = {"images": str(self.images), "tags": str(self.table), "store": str(self.store)}
        method = {"descriptors": "lab-bands", "neighbours": 20}
        return source | method | {"grace_hours": 0, "allow_worse": True}

    def change(self) -> None:
        for change in map(str, self._random.choice(_CHANGES, self._random.integers(7))):
            path = str(self._random.choice(sorted(self.pictures)))
            picture = self.pictures[path]
            if change == "add":
                self._add()
            elif change == "move":
                self.pictures[new_path := self._new_path()] = self.pictures.pop(path)
                (self.images / path).rename(self.images / new_path)
            elif change == "retag":
                self.pictures[path] = picture._replace(tags=() if picture.tags else picture.true_tags)
            else:
                del self.pictures[path]
                (self.images / path).unlink()
            self.n_changes[change] += 1
        self._save()

    def draw_choices(self) -> list[Choice]:
        """On pictures that the page has, whichever of the versions in question it shows."""
        lasting = set.intersection(*({picture.sha256 for picture in state.values()} for state in self.states))
        pictures, choices = [picture for picture in self.pictures.values() if picture.sha256 in lasting], []
        for position in self._random.choice(len(pictures), self._random.integers(4), replace=False):
            picture, tag = pictures[position], str(self._random.choice(_TAGS_DECIDED))
            is_true = ("sunset" if tag == "favourite" else tag) in picture.true_tags
            is_slip = self._random.random() < 0.1
            choices.append(Choice(picture.sha256, tag, "accept" if is_true != is_slip else "reject"))
        return choices

    def note_decision(self, choice: Choice, entry_ids: list[str]) -> None:
        self.decided_labels[choice.sha256, choice.tag] = choice.action
        self.decision_ids.update(entry_ids)

    def _new_path(self) -> str:
        number = next(self._numbers)
        (self.images / f"album-{number % 7}").mkdir(parents=True, exist_ok=True)
        return f"album-{number % 7}/{number:05}.jpg"

    def _add(self) -> None:
        path = self._new_path()
        image, tags = draw_scene(int(Path(path).stem))
        image.save(self.images / path, quality=90)
        sha256 = hashlib.sha256((self.images / path).read_bytes()).hexdigest()
        self.pictures[path] = Picture(sha256, tuple(tags), tuple(tags) * (self._random.random() < 0.6))

    def _save(self) -> None:
        with self.table.open("w", newline="") as file:
            rows = [(path, ";".join(picture.tags)) for path, picture in self.pictures.items()]
            csv.writer(file).writerows([("path", "tags"), *rows])
        self.states.append(dict(self.pictures))
