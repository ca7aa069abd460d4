"""The values of the setting `variant`. Each names a head (a way to score tags) and weighs neighbours."""

from dataclasses import dataclass
from typing import Literal

from tagprop.registry import Registry

PAPER_HEAD = "vote"
NAME_VARIANT = "sigma-kernel"  # The variant that reads the tags' names: the default with a list of words.


@dataclass(frozen=True)
class Variant:
    name: str
    weighting: Literal["rank", "combined", "metric", "transfer"] = "combined"
    sigmoids: bool = False  # Whether each tag has a sigmoid of its own.
    head: str = PAPER_HEAD
    # The presets of descriptors, and the prefixes of models, that make this variant the default.
    default_with: tuple[str, ...] = ()

    @property
    def selection(self) -> Literal["in-turn", "combined"]:
        """How the neighbours are chosen: see `neighbours.search.select`."""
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
    Variant(NAME_VARIANT, "metric", sigmoids=True, head="blend", default_with=("deep", "fast", "fast:")),
)
PAPER_VARIANTS = [name for name, variant in VARIANTS.items() if variant.head == PAPER_HEAD]


def paper_variants_and(published: str) -> list[str]:
    """List the paper's variants, and the store's published variant if that is another."""
    return list(dict.fromkeys([*PAPER_VARIANTS, published]))
