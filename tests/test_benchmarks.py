"""The benchmarks follow the code that they measure."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import benchmarks
from benchmarks.__main__ import NAMES, SLOW_NAMES

_IMPORT_ALL = """
import importlib, sys
for name in sys.argv[1:]:
    if hasattr(importlib.import_module(f"benchmarks.{name}"), "measure"):
        print(name)
"""


def test_every_benchmark_imports_and_is_listed():
    """In a process of its own, as some benchmarks register an encoder."""
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    command = [sys.executable, "-c", _IMPORT_ALL, *modules]
    runnable = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).split()
    assert sorted(runnable) == sorted(name.replace("-", "_") for name in NAMES + SLOW_NAMES)
