"""Starting with few tagged images or none: when a run can, and its message when it cannot."""

import shlex

import numpy as np

from tagprop.errors import InputError
from tagprop.features.choice import FAST
from tagprop.features.encoders.fast import encoder as fast
from tagprop.model.variants import NAME_VARIANT
from tagprop.scoring.heads.registry import head_of
from tagprop.settings import Settings
from tagprop.store.artifacts.model import TagNames
from tagprop.store.files.locations import some_of
from tagprop.store.snapshot import Snapshot

_ENOUGH_TO_FIT_ON = 100


def check_beginning(settings: Settings, has_examples: bool, reads_text: bool) -> None:
    """Refuse a run that has no tagged image and cannot score tags by their names either."""
    if has_examples or not (obstacle := _obstacle(settings, reads_text)):
        return
    lines = [f"There is no tagged image to learn from, so the words must be read. {obstacle}"]
    if settings.images:
        words = "your list" if settings.vocabulary else "a built-in list of everyday words"
        lines += [f"This tags from {words}:", *(f"  {line}" for line in _commands(settings, reads_text))]
    lines.append(
        "Or give some images keywords in your photo tool, name a table with --tags, or take the folders' "
        "names as tags with --folder-tags."
    )
    raise InputError("\n".join(lines))


def unscored_words(settings: Settings, snapshot: Snapshot) -> str:
    """A warning of any listed words that have no example, in a run that cannot use their names."""
    catalog, obstacle = snapshot.catalog, _obstacle(settings, TagNames in snapshot)
    if not (obstacle and catalog.summary.listed):
        return ""
    unused = (catalog.vocabulary[tag_id] for tag_id in np.flatnonzero(catalog.example_counts == 0))
    words = [tag for tag in unused if tag in catalog.summary.listed]
    return f"Listed words with no example cannot be found: {some_of(words)}. {obstacle}" if words else ""


def fits_on_untagged(settings: Settings, n_training: int) -> bool:
    """Whether the codebooks and scales take untagged images too. The paper's variants avoid that."""
    return n_training < (_ENOUGH_TO_FIT_ON if head_of(settings.variant).reads_names else 2)


def _commands(settings: Settings, reads_text: bool) -> list[str]:
    """The commands that start from words alone. They repeat the inputs, as a refused run saves none."""
    words = ["tagprop", "run", settings.images or "", "--store", settings.require_store()]
    for flag, value in (("--tags", settings.tags), ("--vocabulary", settings.vocabulary)):
        words += [flag, value] if value else []
    for flag, patterns in (("--include", settings.include), ("--exclude", settings.exclude)):
        words += [word for pattern in patterns for word in (flag, pattern)]
    words += ["--allow-loss"] if settings.allow_loss else []
    if reads_text:
        return [
            shlex.join([*words, "--descriptors", ",".join(settings.descriptors), "--variant", NAME_VARIANT])
        ]
    installing = [] if fast.is_installed() else [fast.INSTALL_COMMAND]
    return [*installing, shlex.join([*words, "--descriptors", FAST])]


def _obstacle(settings: Settings, reads_text: bool) -> str:
    """Why the run cannot score tags by their names, or "" if it can."""
    if not reads_text:
        return "None of these descriptors reads text: use `--descriptors fast`, or `--descriptors deep`."
    if not head_of(settings.variant).reads_names:
        return f"The variant {settings.variant} does not use the tags' names: use `--variant {NAME_VARIANT}`."
    return ""
