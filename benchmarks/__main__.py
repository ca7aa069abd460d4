"""python -m benchmarks [NAME ...] [--keep DIR]"""

import argparse
import json
import tempfile
from importlib import import_module
from pathlib import Path

NAMES = ["whole_run", "distances", "peak", "description", "training", "incremental", "workers", "clipart"]
NAMES += ["approximate", "crossover", "growth", "many_tags", "million", "answering", "starting", "products"]
NAMES += ["copies", "decisions", "duplicates"]
# Only by name: they take long and need much disk, or need the encoders of `deep` or `fast`.
SLOW_NAMES = [
    "choice",
    "audit",
    "few-tags",
    "teaching",
    "searches",
    "designs",
    "encoders",
    "agreement",
]
SLOW_NAMES += ["nights", "tenfold", "queries", "listing", "indexes", "traffic", "soak"]
SLOW_NAMES += ["name-constants", "yes-or-no"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(NAMES + SLOW_NAMES)}")
    parser.add_argument("--keep", type=Path, help="a folder for the stores, to use them again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names or NAMES:
            figures = import_module(f"benchmarks.{name.replace('-', '_')}").measure(
                (arguments.keep or Path(scratch)).resolve()
            )
            print(
                name,
                json.dumps(
                    json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
                ),
                flush=True,
            )
