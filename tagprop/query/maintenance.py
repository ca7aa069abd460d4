"""Verifying a version with its log of decisions, and returning to an earlier one."""

from tagprop.catalog.decisions.log import DecisionLog
from tagprop.errors import InputError
from tagprop.query.answers import Answers
from tagprop.query.current import try_keeping_current
from tagprop.settings import Settings
from tagprop.store import upkeep
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store
from tagprop.store.snapshot import Snapshot


def check_log(snapshot: Snapshot, settings: Settings | None) -> tuple[int, str]:
    """Count the log's entries, and describe any fault. The version's own files must be whole."""
    folder = (settings and settings.decisions) or snapshot.manifest.settings["decisions"]
    log = DecisionLog(snapshot.store.location, folder)
    try:
        n_entries = len(log.read(snapshot.catalog.summary.n_decisions))
    except InputError as error:
        return 0, f"The store's own files are sound, but not its log of decisions. {error}"
    if log.torn:
        advice = "Restore it, or delete what is cut off."
        return n_entries, f"The log of decisions is damaged. {advice} {' '.join(log.torn)}"
    return n_entries, ""


def roll_back(store: Store, version: int | None, settings: Settings | None) -> Manifest:
    """Publish an earlier version again, and give its manifest with the earlier number."""
    restored = upkeep.roll_back(store, version)
    try_keeping_current(Answers(Snapshot(store, store.published()), settings))
    return restored
