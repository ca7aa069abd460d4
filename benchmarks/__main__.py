"""Runs benchmarks by name, and prints each one's figures as a line of JSON."""

import argparse
import inspect
import json
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

NAMES = ["whole_run", "distances", "description", "training", "clipart", "starting", "products"]
NAMES += ["copies", "decisions", "duplicates"]
# These run only when named: they take long and need much disk, or need the encoders of `deep` or `fast`.
SLOW_NAMES = ["nights", "tenfold", "queries", "listing", "indexes", "traffic", "soak", "choice", "few-tags"]
SLOW_NAMES += ["teaching", "searches", "designs", "encoders", "agreement", "name-constants", "yes-or-no"]
SLOW_NAMES += [
    "facts",
    "fact-costs",
    "regions",
    "region-rows",
    "region-search",
    "faces",
    "films",
    "first-screen",
]
COMPARABLE = "nights, tenfold, queries, starting and duplicates"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(NAMES + SLOW_NAMES)}")
    parser.add_argument("--keep", type=Path, help="a folder for the stores, to use them again")
    parser.add_argument("--sizes", type=int, nargs="+", help=f"the numbers of images, for {COMPARABLE}")
    parser.add_argument("--estimate", action="store_true", help="nights and tenfold also make a --dry-run")
    parser.add_argument(
        "--release",
        type=Path,
        help=f"measure the release that `pip install --no-deps --target` put in this folder ({COMPARABLE})",
    )
    arguments = parser.parse_args()
    if arguments.release and not (arguments.release / "tagprop_flows").is_dir():
        parser.error(f"No release is installed in {arguments.release}.")
    return arguments


def use_release(folder: Path) -> None:
    """Make this process, and all that it starts, import TagProp from the folder."""
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(folder), str(Path(__file__).parents[1])])
    os.environ["PYTHONSAFEPATH"] = "1"  # Or the working directory's `tagprop` would come first.


def main() -> None:
    arguments = parse_arguments()
    if arguments.release:
        use_release(arguments.release.resolve())
    print("Measuring", Path(str(import_module("tagprop").__file__)).parent, file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names or NAMES:
            measure = import_module(f"benchmarks.{name.replace('-', '_')}").measure
            accepted = inspect.signature(measure).parameters
            options = {key: value for key, value in vars(arguments).items() if value and key in accepted}
            figures = json.dumps(measure((arguments.keep or Path(scratch)).resolve(), **options))
            rounded = json.loads(figures, parse_float=lambda text: float(f"{float(text):.4g}"))
            print(name, json.dumps(rounded), flush=True)


if __name__ == "__main__":
    main()
