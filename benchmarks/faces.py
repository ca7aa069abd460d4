"""People in synthetic scenes: each portrait is pasted into a landscape. See docs/explanation/inside.md.

It needs `fast`, and uses the face detector among the shared data, alone.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer

from .common import COREL, DATA
from .inside import Truth, mean_precision, rows_of, run, write_table

DETECTOR = DATA / "face-detector"
SCENE, PORTRAIT, N_STRANGERS = (1000, 667), 250, 8
_LANDSCAPES = {"mountain", "valley", "field", "lake", "coast", "hills", "forest"}


def write_scenes(folder: Path, scenes: Mapping[str, Sequence[str]]) -> dict[str, list[list[float]]]:
    """Paste up to three portraits into each scene, side by side. Gives their boxes."""
    rows = ((row["path"], set(row["tags"].split(";"))) for row in rows_of("corel5k/tags.csv"))
    landscapes = [path for path, tags in rows if tags & _LANDSCAPES and "people" not in tags]
    random, boxes = np.random.default_rng(0), {}
    folder.mkdir(parents=True, exist_ok=True)
    for name, portraits in scenes.items():
        scene = ImageOps.fit(Image.open(COREL / "images" / random.choice(landscapes)).convert("RGB"), SCENE)
        boxes[name] = []
        for portrait, third in zip(portraits, random.permutation(3), strict=False):
            corner = np.array([third * SCENE[0] // 3, 0]) + random.integers([80, SCENE[1] - PORTRAIT])
            scene.paste(
                Image.open(DATA / "people/images" / portrait).resize((PORTRAIT, PORTRAIT)), tuple(corner)
            )
            boxes[name].append((np.append(corner, corner + PORTRAIT) / np.tile(SCENE, 2)).tolist())
        scene.save(folder / name, quality=90)
    return boxes


def naming(stored: tagprop.StoredCollection, truth: Truth, strangers: Sequence[str]) -> dict[str, float]:
    """In per cent, of the default export on the paths of `truth`."""
    rows = [row for row in stored.proposals().to_pylist() if row["path"] in truth]
    of_strangers = {path for path, names in truth.items() if set(names) <= set(strangers)}
    right = {row["path"] for row in rows if row["tag"] in truth[row["path"]]}
    wrong = {row["path"] for row in rows if row["tag"] not in truth[row["path"]]}
    n_known = len(truth) - len(of_strangers)
    return {
        "strangers_named": 100 * len(wrong & of_strangers) / len(of_strangers),
        "known_named": 100 * len(right) / n_known,
        "known_misnamed": 100 * len(wrong - of_strangers) / n_known,
    }


def measure(folder: Path, faces: Path = DETECTOR) -> dict[str, Any]:
    folder, rows = folder / "faces", rows_of("people/tags.csv")
    write_scenes(folder / "scenes", {row["path"]: [row["path"]] for row in rows})
    people, figures = sorted({row["tags"] for row in rows}), {}
    with connect(tagprop.Settings(), Observer(), 6) as cluster:

        def knowing(known: Sequence[str], **settings: Any) -> tuple[tagprop.StoredCollection, Truth]:
            given = [row for row in rows if row["split"] == "train" and row["tags"] in known]
            table = write_table(folder / "tags.csv", ((row["path"], [row["tags"]], "train") for row in given))
            stored = run(folder / "store", cluster.client, images=folder / "scenes", tags=table, **settings)
            return stored, {row["path"]: [row["tags"]] for row in rows if row not in given}

        figures["map"] = mean_precision(*knowing(people, faces=faces), people)
        for first in (0, N_STRANGERS, 2 * N_STRANGERS):
            strangers = people[first : first + N_STRANGERS]
            stored, truth = knowing([name for name in people if name not in strangers])
            figures.setdefault("with_strangers", []).append(naming(stored, truth, strangers))
        groups = [
            [truth[face["path"]][0] if face["path"] in truth else "" for face in group["faces"]]
            for group in stored.face_groups()
        ]
        commonest = [max(set(names), key=names.count) for names in groups]
        figures["groups"] = {
            "strangers_with_one": len(set(commonest).intersection(strangers)),
            "faces": sum(map(len, groups)),
            "purity": 100 * sum(map(list.count, groups, commonest)) / max(sum(map(len, groups)), 1),
        }
    return figures
