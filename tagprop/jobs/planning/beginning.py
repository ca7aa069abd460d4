"""What a run can do with few tagged images or none, and what it says where it cannot."""

import numpy as np

from tagprop.errors import InputError
from tagprop.heads.registry import head_of
from tagprop.model.variants import READS_NAMES
from tagprop.settings import Settings
from tagprop.store.artifacts.model import TagNames
from tagprop.store.locations import some_of
from tagprop.store.snapshot import Snapshot

_ENOUGH_TO_FIT_ON = 100


def check_beginning(settings: Settings, has_examples: bool, reads_text: bool) -> None:
    """Without an example, only the names can tell the tags apart."""
    if not has_examples and (obstacle := _obstacle(settings, reads_text)):
        raise InputError(f"There is no tagged image to learn from, so the words must be read. {obstacle}")


def unscored_words(settings: Settings, snapshot: Snapshot) -> str:
    """A warning of the listed words that have neither an example nor a name that counts."""
    catalog, obstacle = snapshot.catalog, _obstacle(settings, TagNames in snapshot)
    if not (obstacle and catalog.summary.listed):
        return ""
    unused = (catalog.vocabulary[tag_id] for tag_id in np.flatnonzero(catalog.examples.sum(axis=0) == 0))
    words = [tag for tag in unused if tag in catalog.summary.listed]
    return f"Listed words with no example cannot be found: {some_of(words)}. {obstacle}" if words else ""


def fits_on_untagged(settings: Settings, n_training: int) -> bool:
    """Whether the codebooks and scales take untagged images too. The paper's variants avoid that."""
    return n_training < (_ENOUGH_TO_FIT_ON if head_of(settings.variant).reads_names else 2)


def _obstacle(settings: Settings, reads_text: bool) -> str:
    if not reads_text:
        return "None of these descriptors reads text: use `--descriptors fast`, or `--descriptors deep`."
    if not head_of(settings.variant).reads_names:
        return f"The variant {settings.variant} does not use the tags' names: use `--variant {READS_NAMES}`."
    return ""
