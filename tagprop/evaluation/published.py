"""The figures of Guillaumin, Mensink, Verbeek and Schmid (ICCV 2009), to set beside our own."""

from typing import Any

_COLUMNS = {
    "statistics": "words images mean_words_an_image most_words_an_image "
    "mean_images_a_word most_images_a_word",
    "measures": "precision recall n_plus bep map",
    "queries": "map single multi easy difficult bep",
}
# The dataset, the table, the variant, and the figures: counts, or per cent. Some rows are short in the paper.
_ROWS = [
    ("corel5k", "statistics", "", (260, 4493, 3.4, 5, 58.6, 1004)),
    ("corel5k", "measures", "jec", (28, 33, 140)),
    ("corel5k", "measures", "rk", (28, 32, 136)),
    ("corel5k", "measures", "sigma-rk", (26, 34, 143)),
    ("corel5k", "measures", "sd", (30, 33, 136)),
    ("corel5k", "measures", "sigma-sd", (28, 35, 145)),
    ("corel5k", "measures", "ml", (31, 37, 146)),
    ("corel5k", "measures", "sigma-ml", (32.7, 42.3, 160, 36.3, 41.8)),
    ("corel5k", "queries", "sd", (32, 40, 31, 49, 28, 24)),
    ("corel5k", "queries", "sigma-sd", (31, 41, 30, 49, 27, 23)),
    ("corel5k", "queries", "ml", (36, 43, 35, 53, 32, 27)),
    ("corel5k", "queries", "sigma-ml", (36, 46, 35, 55, 32, 27)),
    ("espgame", "statistics", "", (268, 18689, 4.7, 15, 362.7, 4553)),
    ("espgame", "measures", "jec", (24, 19, 222)),
    ("espgame", "measures", "sd", (48, 19, 212)),
    ("espgame", "measures", "sigma-sd", (39, 24, 232)),
    ("espgame", "measures", "ml", (49, 20, 213)),
    ("espgame", "measures", "sigma-ml", (39.2, 27.4, 239, 31.3, 28.1)),
    ("iaprtc12", "statistics", "", (291, 17665, 5.7, 23, 347.7, 4999)),
    ("iaprtc12", "measures", "jec", (29, 19, 211)),
    ("iaprtc12", "measures", "sd", (50, 20, 215)),
    ("iaprtc12", "measures", "sigma-sd", (41, 30, 259)),
    ("iaprtc12", "measures", "ml", (48, 25, 227)),
    ("iaprtc12", "measures", "sigma-ml", (46.0, 35.2, 266, 40.9, 39.9)),
]


def published_rows(dataset: str | None) -> list[dict[str, Any]]:
    """List a dataset's figures, with fractions for per cent. The paper gives no F1, so derive that."""
    rows = []
    for name, table, variant, figures in _ROWS:
        if name != dataset:
            continue
        values = {}
        for measure, figure in zip(_COLUMNS[table].split(), figures, strict=False):
            is_count = table == "statistics" or measure == "n_plus"
            values[measure] = float(figure) if is_count else figure / 100
        if table == "measures":
            values["f1"] = 2 / (1 / values["precision"] + 1 / values["recall"])
        for measure, value in values.items():
            rows.append({"table": table, "variant": variant, "measure": measure, "value": value})
    return rows
