"""The commands that look after a store."""

from typing import Annotated

from typer import Option

from tagprop.errors import RunError

from . import options


def verify(store: options.Store = None, config: options.Config = None) -> None:
    """Check every file of the published version, and mark what is missing or damaged for the next run."""
    from tagprop.settings import Settings
    from tagprop.store import upkeep
    from tagprop.store.snapshot import Snapshot

    snapshot = Snapshot.published(Settings.load(config, store=store).require_store())
    faults = upkeep.verify_version(snapshot)
    for fault in faults:
        print(fault)
    if faults:
        raise RunError(f"Missing or damaged files: {len(faults):,}. The next `tagprop run` rebuilds them.")
    print(f"Version {snapshot.manifest.version} is whole.")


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
