"""The tags' names as vectors, where one of the store's encoders reads text."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.extraction import hugging_face as encoders
from tagprop.store.manifest import EncoderModel, text_descriptor
from tagprop.store.snapshot import Snapshot

_NAMES_A_TASK = 192  # Each task loads the text model, and then lets it go.


def name_vectors(cluster: Cluster, snapshot: Snapshot, last: Snapshot | None) -> Array | None:
    """Words × length. `last` has the same encoders, so the names that it has read are not read again."""
    descriptors = snapshot.manifest.descriptors
    index = text_descriptor(descriptors)
    if index is None or (encoder := descriptors[index].encoder) is None:
        return None
    known = {}
    if last:
        known = dict(zip(last.catalog.vocabulary, last.array("model", "names").whole(), strict=True))
    new = [word for word in snapshot.catalog.vocabulary if word not in known]
    shares = [new[first : first + _NAMES_A_TASK] for first in range(0, len(new), _NAMES_A_TASK)]
    for share, vectors in zip(
        shares, cluster.map("train-names", partial(_read, encoder), shares), strict=True
    ):
        known.update(zip(share, vectors, strict=True))
    return np.stack([known[word] for word in snapshot.catalog.vocabulary])


def _read(encoder: EncoderModel, words: list[str]) -> Array:
    return encoders.embed_names(encoder.model, encoder.revision, words)
