"""An experiment's page and plots."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tagprop.evaluation.measures import TITLES
from tagprop.views.pages import fill

Rows = list[dict[str, Any]]

# A variant shares its colour with its sigmoid form, which is drawn solid.
_COLOURS = {"jec": "#777777", "rk": "#d08a00", "sd": "#1a8f6a", "ml": "#2563b0", "kernel": "#9b3fb5"}


def experiment_files(
    tables: Mapping[str, Rows], variant: str, n_neighbours: int, measures: Mapping[str, Any]
) -> dict[str, bytes]:
    plots = {
        "against_k.png": _png(_against_k(tables["measures"])),
        "recall_by_frequency.png": _png(_by_frequency(tables["recall_by_frequency"])),
    }
    ours: dict[str, dict[str, Any]] = {}
    for row in tables["measures"]:
        if row["neighbours"] == n_neighbours:
            ours.setdefault(row["variant"], {})[row["measure"]] = row
    page = fill(
        "experiment.html",
        tables=tables,
        ours=ours,
        paper={(row["table"], row["variant"], row["measure"]): row["value"] for row in tables["published"]},
        plots={name: base64.b64encode(data).decode() for name, data in plots.items()},
        variant=variant,
        n_neighbours=n_neighbours,
        measures=measures,
    )
    return {**plots, "index.html": page.encode()}


def _columns(rows: Rows, *names: str, **wanted: str) -> np.ndarray:
    return np.array([[row[name] for name in names] for row in rows if wanted.items() <= row.items()]).T


def _against_k(rows: Rows) -> Figure:
    figure = Figure(figsize=(11, 7), layout="constrained")
    all_sizes = sorted({row["neighbours"] for row in rows})
    for axes, measure in zip(figure.subplots(2, 2).flat, ("precision", "recall", "bep", "map"), strict=True):
        for variant in dict.fromkeys(row["variant"] for row in rows):
            sizes, value = _columns(rows, "neighbours", "value", variant=variant, measure=measure)
            style = "o-" if variant.startswith("sigma") else "o--"
            axes.plot(
                sizes,
                100 * value,
                style,
                color=_COLOURS[variant.removeprefix("sigma-")],
                markersize=3,
                label=variant,
            )
        axes.set(xscale="log", xlabel="K", ylabel=f"{TITLES[measure]} (%)")
        axes.set_xticks(all_sizes, map(str, all_sizes))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=8, frameon=False)
    return figure


def _by_frequency(rows: Rows) -> Figure:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    axes = figure.subplots()
    variants = list(dict.fromkeys(row["variant"] for row in rows))
    shown = [variant for variant in ("ml", "sigma-ml") if variant in variants] or variants
    for position, variant in enumerate(shown):
        min_images, max_images, n_tags, *bounds = _columns(
            rows, "least_images", "most_images", "words", "recall", "low", "high", variant=variant
        )
        recall, low, high = 100 * np.array(bounds)
        axes.bar(
            np.arange(len(recall)) + 0.8 * ((position + 0.5) / len(shown) - 0.5),
            recall,
            0.75 / len(shown),
            yerr=np.abs([recall - low, high - recall]),
            color=_COLOURS[variant.removeprefix("sigma-")],
            alpha=1 if variant.startswith("sigma") else 0.45,
            label=variant,
        )
    labels = list(map("{:.0f} to {:.0f}\n({:.0f} words)".format, min_images, max_images, n_tags))
    axes.set_xticks(range(len(labels)), labels)
    axes.set(xlabel="Training images of a word", ylabel="Mean recall (%)")
    axes.legend(frameon=False)
    return figure


def _png(figure: Figure) -> bytes:
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=110)
    return encoded.getvalue()
