"""How a photo was exposed, and its size. These tell long exposures, panoramas and screenshots."""

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array
from tagprop.features.facts.protocol import FactKind, one_token_each

# What a doubling of each setting counts for. The time varies most between photos that are alike.
_WEIGHTS = {"exposure_time": 0.5, "aperture": 1.0, "iso": 0.3, "focal_length": 1.0}


def _settings(facts: pa.Table) -> Array:
    return np.stack([weight * np.log2(facts[name].to_numpy()) for name, weight in _WEIGHTS.items()], axis=1)


EXPOSURE = FactKind(
    "exposure", "exposure_time", _settings, lambda _: "exposed like", prior=0.01, reaches=(2,)
)
FLASH = FactKind(
    "flash",
    "flash",
    lambda facts: one_token_each(facts["flash"]),
    lambda _: "with or without flash like",
    prior=0.003,
)
SIZE = FactKind(
    "size", "size", lambda facts: one_token_each(facts["size"]), lambda _: "of the same size as", prior=0.003
)
