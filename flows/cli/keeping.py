"""The commands that look after a store."""

from typing import Annotated

from typer import Option

from tagprop.errors import InputError, RunError

from . import options


def verify(store: options.Store = None, config: options.Config = None) -> None:
    """Check the published version and the log of decisions, and mark what the next run must rebuild."""
    from tagprop.catalog.decisions.log import DecisionLog
    from tagprop.settings import Settings
    from tagprop.store import upkeep
    from tagprop.store.snapshot import Snapshot

    settings = Settings.load(config, store=store)
    snapshot = Snapshot.published(settings.require_store())
    faults = upkeep.verify_version(snapshot)
    for fault in faults:
        print(fault)
    if faults:
        raise RunError(f"Missing or damaged files: {len(faults):,}. The next `tagprop run` rebuilds them.")
    log = DecisionLog(snapshot.store.location, settings.decisions or snapshot.manifest.settings["decisions"])
    try:
        n_entries = len(log.read(snapshot.catalog.summary.n_decisions))
    except InputError as error:
        raise RunError(f"The store's own files are sound, but not its log of decisions. {error}") from None
    if log.torn:
        raise RunError(
            f"The log of decisions is damaged. Restore it, or delete what is cut off. {' '.join(log.torn)}"
        )
    print(
        f"Version {snapshot.manifest.version} is whole{', and so is its log of decisions' * bool(n_entries)}."
    )


def rollback(
    store: options.Store = None,
    to: Annotated[int | None, Option(metavar="VERSION", help="Default: the version before.")] = None,
    config: options.Config = None,
) -> None:
    """Publish an earlier version again, with its settings."""
    from tagprop.settings import Settings
    from tagprop.store import upkeep
    from tagprop.store.locations import Location
    from tagprop.store.root import Store

    root = Store(Location(Settings.load(config, store=store).require_store()))
    restored = upkeep.roll_back(root, to)
    print(f"Version {restored.version} is published again, as version {root.published().version}.")
