"""The figures of Guillaumin, Mensink, Verbeek and Schmid (ICCV 2009), to set beside our own."""

from typing import Any

_STATISTICS = (
    "words",
    "images",
    "mean_words_an_image",
    "most_words_an_image",
    "mean_images_a_word",
    "most_images_a_word",
)
_MEASURES = ("precision", "recall", "n_plus", "bep", "map")
_QUERIES = ("map", "single", "multi", "easy", "difficult", "bep")

# Per cent, but for counts, and in the order of the names above. A short row ends where the paper's does.
_FIGURES: dict[str, dict[str, dict[str, tuple[float, ...]]]] = {
    "corel5k": {
        "statistics": {"": (260, 4493, 3.4, 5, 58.6, 1004)},
        "measures": {
            "jec": (28, 33, 140),
            "rk": (28, 32, 136),
            "sigma-rk": (26, 34, 143),
            "sd": (30, 33, 136),
            "sigma-sd": (28, 35, 145),
            "ml": (31, 37, 146),
            "sigma-ml": (32.7, 42.3, 160, 36.3, 41.8),
        },
        "queries": {
            "sd": (32, 40, 31, 49, 28, 24),
            "sigma-sd": (31, 41, 30, 49, 27, 23),
            "ml": (36, 43, 35, 53, 32, 27),
            "sigma-ml": (36, 46, 35, 55, 32, 27),
        },
    },
    "espgame": {
        "statistics": {"": (268, 18689, 4.7, 15, 362.7, 4553)},
        "measures": {
            "jec": (24, 19, 222),
            "sd": (48, 19, 212),
            "sigma-sd": (39, 24, 232),
            "ml": (49, 20, 213),
            "sigma-ml": (39.2, 27.4, 239, 31.3, 28.1),
        },
    },
    "iaprtc12": {
        "statistics": {"": (291, 17665, 5.7, 23, 347.7, 4999)},
        "measures": {
            "jec": (29, 19, 211),
            "sd": (50, 20, 215),
            "sigma-sd": (41, 30, 259),
            "ml": (48, 25, 227),
            "sigma-ml": (46.0, 35.2, 266, 40.9, 39.9),
        },
    },
}


def published_rows(dataset: str | None) -> list[dict[str, Any]]:
    """Measures as fractions. The paper gives no F1, so that is worked out from its P and R."""
    rows = []
    for table, names in (("statistics", _STATISTICS), ("measures", _MEASURES), ("queries", _QUERIES)):
        for variant, figures in _FIGURES.get(dataset or "", {}).get(table, {}).items():
            values = {
                name: float(value) if table == "statistics" or name == "n_plus" else value / 100
                for name, value in zip(names, figures, strict=False)
            }
            if table == "measures":
                values["f1"] = 2 / (1 / values["precision"] + 1 / values["recall"])
            rows += [
                {"table": table, "variant": variant, "measure": name, "value": value}
                for name, value in values.items()
            ]
    return rows
