"""The heads. A variant in `model/variants.py` names the one that it uses."""

from tagprop.heads.head import Head
from tagprop.heads.ridge import RidgeHead
from tagprop.heads.vote import VoteHead
from tagprop.model.variants import VARIANTS
from tagprop.registry import Registry
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.snapshot import Snapshot

HEADS: Registry[type[Head]] = Registry("head", VoteHead, RidgeHead)


def head_of(variant: str) -> type[Head]:
    return HEADS[VARIANTS[variant].head]


def open_head(snapshot: Snapshot) -> Head:
    """The head that a version's model was fitted by."""
    return head_of(snapshot[FittedModel].summary.parameters["variant"])(snapshot)
