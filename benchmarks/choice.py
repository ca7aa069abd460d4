"""Encoders, by cross-validation on the training images alone. Needs the `deep` extra."""

import json
import shutil
from pathlib import Path
from typing import Any

import tagprop
from tagprop.features.encoders.hugging_face import HuggingFace
from tagprop.store.snapshot import Snapshot

from .clipart import prepare
from .common import all_images, corel_settings

SMALL = "facebook/dinov2-small"


def stores(folder: Path) -> dict[str, Any]:
    images, table = prepare(folder)
    clipart = {"images": images, "tags": table, "facts": False}  # Its folders give the tags away.
    small = {"descriptors": [SMALL]}
    return {
        "corel, deep": corel_settings(folder / "corel-deep", descriptors="deep", facts=False),
        "corel, small": corel_settings(folder / "corel-small", **small, facts=False),
        "clipart, deep": tagprop.Settings(store=folder / "clipart-deep", descriptors="deep", **clipart),
        "clipart, small": tagprop.Settings(store=folder / "clipart-small", **clipart, **small),
    }


def measure(folder: Path) -> dict[str, Any]:
    figures = {}
    for name, settings in stores(folder).items():
        tagprop.run(settings)
        sets = (
            [[SMALL]]
            if SMALL in settings.descriptors
            else [*([model] for model in HuggingFace.presets["deep"]), ["deep"]]
        )
        figures[name] = {descriptors[0]: cross_validate(settings.store, descriptors) for descriptors in sets}
    return figures


def cross_validate(store: Any, descriptors: list[str]) -> Any:
    """The test images lose their tags, so a run measures itself fold by fold."""
    snapshot, copy = Snapshot.published(store), Path(store).with_name("choice")
    catalog, images = snapshot.catalog, all_images(snapshot)
    rows = [
        {"path": path, "tags": [catalog.vocabulary[tag_id] for tag_id in tag_ids] if training else []}
        for path, tag_ids, training in zip(
            catalog.first_paths(images.ids), images.truth.tolil().rows, images.training, strict=True
        )
    ]
    table = copy.with_suffix(".jsonl")
    table.write_text("".join(json.dumps(row) + "\n" for row in rows))
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(store, copy)
    method = {"descriptors": descriptors, "variant": "sigma-ml"}
    found = tagprop.run(tagprop.Settings(store=copy, tags=table, allow_worse=True, **method)).measures()
    assert found["measured_on"] == "folds"
    return {name: found[name] for name in ("f1", "map")}
