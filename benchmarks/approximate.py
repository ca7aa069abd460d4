"""Approximate beside exact search on Corel, with the paper's descriptors and (if installed) `deep`."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tagprop

from .common import corel_settings


def measure(folder: Path) -> dict[str, Any]:
    sets = {"corel": "paper"} | ({"corel-deep": "deep"} if find_spec("torch") else {})
    return {descriptors: compare(folder / name, descriptors) for name, descriptors in sets.items()}


def compare(store: Path, descriptors: str) -> dict[str, Any]:
    exact = tagprop.run(corel_settings(store, descriptors=descriptors)).measures()
    copy = store.with_name("approximate")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(store, copy)
    status = tagprop.run(tagprop.Settings(store=copy, search="approximate")).status()
    return {
        **{name: {"exact": exact[name], "approximate": status["measures"][name]} for name in ("f1", "map")},
        "weight_found": status["search_loss"]["weight_found"],
        "seconds": status["last_run"]["seconds"],
    }
