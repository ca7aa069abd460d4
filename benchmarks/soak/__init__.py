"""Seeded rounds of changes, decisions and kills on a small synthetic archive, as many nights would bring.

The seed fixes what is done, and roughly when. Which instruction a kill lands on differs from run to run.
The driver calls `tagprop.run`, so Prefect is left out.
"""

import logging
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask
import numpy as np
import psutil
from distributed import Client, LocalCluster

from tagprop.cluster.connection import KEEP_LOST_WORKERS

from . import checks
from .archive import Archive
from .processes import Driver, Page

N_ROUNDS, N_CALM_ROUNDS, N_IMAGES = 200, 40, 150
VICTIMS = {"driver": 0.2, "worker": 0.15, "page": 0.15, "none": 0.5}
_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


def measure(
    folder: Path,
    n_rounds: int = N_ROUNDS,
    n_calm_rounds: int = N_CALM_ROUNDS,
    victims: dict[str, float] = VICTIMS,
    seed: int = 0,
) -> dict[str, Any]:
    """Nothing is killed in the calm rounds at the end, so that a process's growth can show."""
    random = np.random.default_rng(seed)
    archive = Archive(folder / f"soak-{seed}", random, N_IMAGES)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(KEEP_LOST_WORKERS))
        cluster = stack.enter_context(
            LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **_LOOPBACK)
        )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        driver = stack.enter_context(Driver(archive, cluster.scheduler_address))
        driver.begin()
        assert driver.end() == "published"
        night = _Night(archive, random, client, driver, stack.enter_context(Page(archive)))
        plan = [*random.choice(list(victims), n_rounds, p=list(victims.values())), *["none"] * n_calm_rounds]
        sizes, memory = [], []
        for number, victim in enumerate(map(str, plan), 1):
            night.play(victim)
            sizes.append(checks.sizes_of(archive.store))
            memory.append(night.megabytes() if number > n_rounds else {})
            print(number, victim, sizes[-1], memory[-1], file=sys.stderr, flush=True)
        return {
            "rounds": len(plan),
            "changes": archive.n_changes,
            "decisions": len(archive.decision_ids),
            "kills": night.kills,
            "outcomes": night.outcomes,
            "store": _by_quarter(sizes),
            "megabytes_in_calm_rounds": _by_quarter(memory[n_rounds:]),
            "beside_a_fresh_store": checks.beside_a_fresh_store(archive, client),
        }


def _by_quarter(series: list[dict[str, float]]) -> dict[str, list[float]]:
    quarters = np.array_split(np.arange(len(series)), min(4, len(series)))
    return {
        name: [float(np.median([series[number][name] for number in quarter])) for quarter in quarters]
        for name in series[0]
    }


class _Night:
    def __init__(self, archive: Archive, random: Any, client: Client, driver: Driver, page: Page) -> None:
        self._archive, self._random, self._client = archive, random, client
        self._driver, self._page, self._seconds = driver, page, 2.0
        self.kills: Counter[str] = Counter()
        self.outcomes: Counter[str] = Counter()

    def play(self, victim: str) -> None:
        archive = self._archive
        archive.change()
        self._page.start()
        self._client.wait_for_workers(2)
        worker_id = sorted(self._client.run(os.getpid).values())[0]
        choices, moments = archive.draw_choices(), self._random.random(2) * self._seconds
        self._driver.begin()
        started = time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            # The page is killed while it decides, or while it writes the table that follows.
            deciding = pool.submit(self._decide, choices, moments[0])
            if victim != "none":
                time.sleep(moments[0] + moments[1] / self._seconds * 1.5 if victim == "page" else moments[1])
                {"driver": self._driver, "page": self._page}.get(victim, psutil.Process(worker_id)).kill()
                self.kills[victim] += 1
            outcome = self._driver.end()
            if victim == "none":
                self._seconds = time.monotonic() - started
            unanswered = deciding.result()
        self._page.start()
        assert not self._decide(unanswered, 0), "The page took no decision after its restart."
        self.outcomes[outcome] += 1
        assert outcome in ("published", "unchanged") or (outcome, victim) == ("killed", "driver"), outcome
        checks.after_a_round(archive, self._page, has_finished=outcome != "killed")

    def _decide(self, choices: list[Any], after_seconds: float) -> list[Any]:
        """Gives those that the page did not answer, which its script would send again."""
        time.sleep(after_seconds)
        for position, choice in enumerate(choices):
            if (entry_ids := self._page.decide(choice)) is None:
                return choices[position:]
            self._archive.note_decision(choice, entry_ids)
        return []

    def megabytes(self) -> dict[str, float]:
        workers = map(psutil.Process, self._client.run(os.getpid).values())
        sizes = {"driver": self._driver.process, "page": self._page.process, "scheduler": psutil.Process()}
        found = {name: process.memory_info().rss for name, process in sizes.items()}
        found["worker"] = max(worker.memory_info().rss for worker in workers)
        return {name: round(n_bytes / 1e6) for name, n_bytes in found.items()}
