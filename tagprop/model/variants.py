"""The variants that the setting `variant` names: a head, and how it uses the neighbours."""

from dataclasses import dataclass
from typing import Literal

from tagprop.registry import Registry

PAPER_HEAD = "vote"
READS_NAMES = "sigma-kernel"  # The variant that a list of words brings, unless another is named.


@dataclass(frozen=True)
class Variant:
    name: str
    weighting: Literal["rank", "combined", "metric", "transfer"] = "combined"
    sigmoids: bool = False  # Whether each tag has one.
    head: str = PAPER_HEAD
    # The presets of descriptors, and the prefixes of models, that bring it unless another is named.
    default_with: tuple[str, ...] = ()

    @property
    def selection(self) -> Literal["in-turn", "combined"]:
        return "in-turn" if self.weighting == "metric" else "combined"


VARIANTS = Registry(
    "variant",
    Variant("jec", "transfer"),
    Variant("rk", "rank"),
    Variant("sigma-rk", "rank", sigmoids=True),
    Variant("sd", "combined"),
    Variant("sigma-sd", "combined", sigmoids=True),
    Variant("ml", "metric"),
    Variant("sigma-ml", "metric", sigmoids=True),
    Variant(READS_NAMES, "metric", sigmoids=True, head="blend", default_with=("deep", "fast", "fast:")),
)
PAPER_VARIANTS = [name for name, variant in VARIANTS.items() if variant.head == PAPER_HEAD]


def all_beside(published: str) -> list[str]:
    return list(dict.fromkeys([*PAPER_VARIANTS, published]))
