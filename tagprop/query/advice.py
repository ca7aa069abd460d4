"""Whether the model beats guessing and the names alone, and what would help where it does not."""

from typing import Any

import numpy as np

from tagprop.heads.completeness import is_partial
from tagprop.heads.registry import open_head
from tagprop.model.variants import READS_NAMES
from tagprop.store.artifacts.evaluation import Baselines
from tagprop.store.locations import some_of
from tagprop.store.snapshot import Snapshot

FEW_EXAMPLES = 10


def baselines_of(snapshot: Snapshot) -> dict[str, Any] | None:
    """The mAP of the model and of its two rivals on the same images."""
    if Baselines not in snapshot:
        return None
    return {**snapshot[Baselines].summary.model_dump(), "warnings": warnings_of(snapshot)}


def warnings_of(snapshot: Snapshot) -> list[str]:
    """One for each rival that the model does not beat. With no example, it is the names alone."""
    found, warnings = snapshot[Baselines].summary, []
    if not found.beats_frequency:
        warnings.append(f"The model does no better than guessing by frequency. {_cure(snapshot)}")
    if found.names is not None and found.model <= found.names and snapshot.catalog.examples.nnz:
        cure = (
            _cure(snapshot)
            if open_head(snapshot).reads_names
            else f"`--variant {READS_NAMES}` uses the names too."
        )
        warnings.append(f"The model does no better than the tags' names alone. {cure}")
    return warnings


def _cure(snapshot: Snapshot) -> str:
    catalog, descriptors = snapshot.catalog, snapshot.manifest.descriptors
    rare = [
        catalog.vocabulary[tag_id] for tag_id in np.flatnonzero(catalog.examples.sum(axis=0) < FEW_EXAMPLES)
    ]
    has_embeddings = any(descriptor.distance == "cosine" for descriptor in descriptors)
    if 2 * len(rare) > len(catalog.vocabulary):
        also = "" if has_embeddings else " `--descriptors fast` needs far fewer."
        return f"Give more examples of the tags that have under {FEW_EXAMPLES}: {some_of(rare)}.{also}"
    if not has_embeddings:
        return "These descriptors may not see what the tags mean: try `--descriptors fast`."
    if is_partial(snapshot):
        return "Missing tags count as mistakes here: `tagprop checks` measures the true precision."
    return "Try other descriptors, and look for wrong tags with `tagprop audit`."
