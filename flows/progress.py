"""Progress on standard error: bars on a terminal, and plain lines in a log."""

import time
from datetime import timedelta
from functools import partial
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from tagprop.cluster.observer import Observer

_LOG_SECONDS = 10
# The names of the stages and their tasks are for the dashboards of Prefect and Dask.
STAGE_TITLES = {
    "scan": "Reading the photos",
    "codebooks": "Describing the photos",
    "describe": "Describing the photos",
    "neighbours": "Finding similar photos",
    "train": "Learning the tags",
    "predict": "Choosing keywords",
    "evaluate": "Measuring the result",
    "publish": "Saving the result",
    "exports": "Exporting",
    "distances": "Writing the distances",
    "experiment": "Running the experiment",
}


class ConsoleObserver(Observer):
    def __init__(self, quiet: bool = False) -> None:
        """With `quiet`, only warnings are shown."""
        console = partial(Console, stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._console, self._warnings = console(quiet=quiet), console() if quiet else None
        columns = TextColumn(" "), BarColumn(), TextColumn("{task.fields[state]}")
        self._bars = Progress(*columns, console=self._console, disable=quiet or not self._console.is_terminal)
        self._bar: TaskID | None = None
        self._label, self._started, self._logged = "", 0.0, 0.0
        self._title = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._end_bar()

    def stage(self, name: str) -> None:
        self._end_bar()
        title = STAGE_TITLES.get(name, name)  # A comparison of variants gives titles of its own.
        if title != self._title:
            self._title = title
            self._console.print(title, style="bold")

    def progress(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if label != self._label:
            self._end_bar()
            self._label, self._started, self._logged = label, now, now
            self._bar = self._bars.add_task(label, state="")
            self._bars.start()
        elapsed = now - self._started
        if done == total:
            self._end_bar()
            return
        state = f"{done / total:.0%} of this step"
        if done and elapsed > 0.5:
            state += f", about {timedelta(seconds=max(1, round(elapsed * (total - done) / done)))} left"
            if not self._console.is_terminal and now - self._logged >= _LOG_SECONDS:
                self._logged = now
                self._console.print(f"  {state}")
        if self._bar is not None:
            self._bars.update(self._bar, completed=done, total=total, state=state)

    def note(self, text: str) -> None:
        self._console.print(text)

    def warn(self, text: str) -> None:
        (self._warnings or self._console).print(f"Warning: {text}", style="yellow")

    def _end_bar(self) -> None:
        if self._bar is not None:
            self._bars.remove_task(self._bar)
            if self._console.is_terminal:
                self._bars.stop()
        self._bar, self._label = None, ""
