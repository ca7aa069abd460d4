"""The heads. A variant in `model/variants.py` names the one that it uses."""

from tagprop.model.variants import VARIANTS
from tagprop.registry import Registry
from tagprop.scoring.head import Head
from tagprop.scoring.heads.blend import BlendHead
from tagprop.scoring.heads.released import ReleasedBlendHead, ReleasedRidgeHead
from tagprop.scoring.heads.vote import VoteHead
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.snapshot import Snapshot

HEADS: Registry[type[Head]] = Registry("head", VoteHead, BlendHead, ReleasedBlendHead, ReleasedRidgeHead)


def head_of(variant: str) -> type[Head]:
    return HEADS[VARIANTS[variant].head]


def open_head(snapshot: Snapshot) -> Head:
    """The head that a version's model was fitted by."""
    return HEADS[snapshot[FittedModel].summary.parameters["head"]](snapshot)
