"""Where an image's list of proposals ends: the meaning of `top` and `min_precision` in every output."""

from typing import Literal, NamedTuple

from tagprop.errors import InputError
from tagprop.scoring.calibration.probabilities import LIKELY

# As a user gives it. None stands for an option that was left out.
Top = int | Literal["all"] | None


class Cutoff(NamedTuple):
    """The best `top` of an image's tags whose probability is at least `min_precision`."""

    top: int | None = None  # None sets no limit.
    min_precision: float = LIKELY

    @classmethod
    def of_options(cls, top: Top = None, min_precision: float | None = None) -> "Cutoff":
        """With neither option, the tags that are probably right. `top` alone ignores the probabilities.

        >>> Cutoff.of_options(), Cutoff.of_options(top=5)
        (Cutoff(top=None, min_precision=0.5), Cutoff(top=5, min_precision=0))
        """
        if min_precision is None:
            min_precision = LIKELY if top is None else 0
        require_fraction(min_precision)
        if top is None or top == "all":
            return cls(None, min_precision)
        require_positive(top)
        return cls(top, min_precision)


def require_positive(top: int) -> None:
    if top < 1:
        raise InputError(f"`top` must be at least 1, and is {top}.")


def require_fraction(min_precision: float) -> None:
    if not 0 <= min_precision <= 1:
        raise InputError(f"The least precision must be between 0 and 1, such as 0.8, and is {min_precision}.")
