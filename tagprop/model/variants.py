"""The variants: how neighbours are weighted, and whether each tag has a sigmoid."""

from dataclasses import dataclass
from typing import Literal

from tagprop.errors import unknown


@dataclass(frozen=True)
class Variant:
    name: str
    weighting: Literal["rank", "combined", "metric", "transfer"]
    sigmoids: bool
    kernel: bool = False  # Whether a regression adds to the votes. The paper has none.

    @property
    def selection(self) -> Literal["in-turn", "combined"]:
        return "in-turn" if self.weighting == "metric" else "combined"


VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("jec", "transfer", sigmoids=False),
        Variant("rk", "rank", sigmoids=False),
        Variant("sigma-rk", "rank", sigmoids=True),
        Variant("sd", "combined", sigmoids=False),
        Variant("sigma-sd", "combined", sigmoids=True),
        Variant("ml", "metric", sigmoids=False),
        Variant("sigma-ml", "metric", sigmoids=True),
        Variant("sigma-kernel", "metric", sigmoids=True, kernel=True),
    )
}
PAPER_VARIANTS = [name for name, variant in VARIANTS.items() if not variant.kernel]


def all_beside(published: str) -> list[str]:
    return list(dict.fromkeys([*PAPER_VARIANTS, published]))


def variant_named(name: str) -> Variant:
    if name not in VARIANTS:
        raise unknown("variant", name, VARIANTS)
    return VARIANTS[name]
