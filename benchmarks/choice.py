"""Encoders and variants, by cross-validation on the training images alone. Needs the `deep` extra."""

import json
import shutil
from pathlib import Path
from typing import Any

import tagprop
from tagprop.extraction.encoders.hugging_face import HuggingFace
from tagprop.store.snapshot import Snapshot

from .accuracy import SMALL, stores

VARIANTS = ("sigma-ml", "sigma-kernel")


def measure(folder: Path) -> dict[str, Any]:
    figures = {}
    for name, settings in stores(folder).items():
        tagprop.run(settings)
        sets = (
            [[SMALL]]
            if SMALL in settings.descriptors
            else [*([model] for model in HuggingFace.presets["deep"]), ["deep"]]
        )
        figures[name] = {
            descriptors[0]: cross_validate(settings.store, descriptors, VARIANTS) for descriptors in sets
        }
        if len(sets) > 1:
            figures[name]["numbered tags"] = cross_validate(settings.store, ["deep"], VARIANTS[1:], True)
    return figures


def cross_validate(store: Any, descriptors: list[str], variants: Any, numbered: bool = False) -> Any:
    """The test images lose their tags, so a run measures itself fold by fold."""
    catalog, copy = Snapshot.published(store).catalog, Path(store).with_name("choice")
    tags = [f"tag {tag_id}" if numbered else tag for tag_id, tag in enumerate(catalog.vocabulary)]
    rows = [
        {"path": path, "tags": [tags[tag_id] for tag_id in tag_ids] if training else []}
        for path, tag_ids, training in zip(
            catalog.row_paths.to_pylist(), catalog.truth.tolil().rows, catalog.training, strict=True
        )
    ]
    table = copy.with_suffix(".jsonl")
    table.write_text("".join(json.dumps(row) + "\n" for row in rows))
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(store, copy)
    figures = {}
    for variant in variants:
        found = tagprop.run(
            tagprop.Settings(
                store=copy, tags=table, descriptors=descriptors, variant=variant, allow_worse=True
            )
        ).measures()
        assert found["measured_on"] == "folds"
        figures[variant] = {name: found[name] for name in ("f1", "map")}
    return figures
