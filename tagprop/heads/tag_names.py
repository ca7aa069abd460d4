"""The tags' names as vectors, by an encoder that reads text."""

from collections.abc import Mapping
from functools import partial
from itertools import chain

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.extraction.encoders.registry import ENCODERS
from tagprop.store.manifest import Descriptor

_NAMES_A_TASK = 192  # Each task loads the text model, and then lets it go.


def name_vectors(
    cluster: Cluster, descriptor: Descriptor, names: list[str], known: Mapping[str, Array]
) -> Array:
    """Names × length, in the descriptor's space. The `known` ones are not read again."""
    assert descriptor.encoder
    embed = partial(
        ENCODERS[descriptor.source].embed_texts, descriptor.encoder.model, descriptor.encoder.revision
    )
    new = [name for name in names if name not in known]
    shares = [new[first : first + _NAMES_A_TASK] for first in range(0, len(new), _NAMES_A_TASK)]
    vectors = {**known, **dict(zip(new, chain(*cluster.map("train-names", embed, shares)), strict=True))}
    return np.stack([vectors[name] for name in names])
