"""What the pages share: the templates, and the way that measures are written."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2

from tagprop.evaluation.measures import TITLES


def figure(name: str, value: float | None) -> str:
    """Per cent, as in the paper, but for the count N+."""
    if value is None:
        return "–"
    return f"{value:.0f}" if name == "n_plus" else f"{100 * value:.1f}"


def basis(measures: Mapping[str, Any]) -> str:
    if measures["measured_on"] == "test":
        return f"Measured on {measures['images']:,} test images."
    text = f"Measured by five-fold cross-validation on {measures['images']:,} training images."
    if measures["near_duplicates"]:
        text += f" {measures['near_duplicates']:,} near-duplicates did not vote for each other."
    return text


def search_loss(loss: Mapping[str, Any]) -> str:
    found, exact = (
        {name: figure(name, value) for name, value in loss[side].items()} for side in ("approximate", "exact")
    )
    sides = (f"{TITLES[name]} is {found[name]} against {exact[name]}" for name in ("f1", "map"))
    return (
        f"Search is approximate. Beside exact search on {loss['images']:,} images, {' and '.join(sides)}, "
        f"and {loss['weight_found']:.0%} of the neighbours' weight is found."
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tagprop.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(figure=figure, basis=basis, search_loss=search_loss, titles=TITLES)
    environment.filters["thousands"] = "{:,}".format
    return environment


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
