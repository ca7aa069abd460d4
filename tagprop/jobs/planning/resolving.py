"""From the settings that were given to those that a run works with."""

from tagprop.settings import Settings
from tagprop.store.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store


def resolve(settings: Settings) -> tuple[Settings, Store, Manifest | None]:
    """The settings in full, the store, and its published version."""
    store = Store(Location(settings.require_store()))
    store.check_ownership()
    published = store.latest()
    return settings.over(published.settings if published else {}), store, published
