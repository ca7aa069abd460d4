"""The heads. A variant in `model/variants.py` names the one that it uses."""

from tagprop.model.variants import READS_NAMES, VARIANTS
from tagprop.registry import Registry
from tagprop.scoring.head import Head
from tagprop.scoring.heads.blend import BlendHead
from tagprop.scoring.heads.released_ridge import ReleasedRidgeHead
from tagprop.scoring.heads.vote import VoteHead
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.snapshot import Snapshot

HEADS: Registry[type[Head]] = Registry("head", VoteHead, BlendHead, ReleasedRidgeHead)


def head_of(variant: str) -> type[Head]:
    return HEADS[VARIANTS[variant].head]


def open_head(snapshot: Snapshot) -> Head:
    """The head that a version's model was fitted by."""
    parameters = snapshot[FittedModel].summary.parameters
    # Release 0.1.0 noted only the variant.
    released = ReleasedRidgeHead if parameters["variant"] == READS_NAMES else VoteHead
    return HEADS[parameters.get("head", released.name)](snapshot)
