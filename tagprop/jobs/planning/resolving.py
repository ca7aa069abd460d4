"""From the settings that were given to those that a run works with."""

from tagprop.cluster.mapping import Cluster
from tagprop.features.choice import FAST, PAPER
from tagprop.features.encoders.fast import encoder as fast
from tagprop.model.variants import PAPER_VARIANTS
from tagprop.settings import Settings
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store


def resolve(given: Settings, cluster: Cluster | None = None) -> tuple[Settings, Store, Manifest | None]:
    """The settings in full, the store, and its published version.

    Without `cluster`, the workers are taken to have the extras that this process has.
    """
    store = Store(Location(given.require_store()))
    store.check_ownership()
    if published := store.latest():
        return given.over(published.settings), store, published
    if descriptors := default_descriptors(given, cluster)[0]:
        given = given.model_copy(update={"descriptors": descriptors})
    draft = _unfinished_first_run(given, store)
    return given.over({"colour_profiles": draft.settings["colour_profiles"]} if draft else {}), store, None


def default_descriptors(given: Settings, cluster: Cluster | None = None) -> tuple[list[str], str]:
    """The descriptors of a new store, and a line that says why. Both are empty where there is no choice."""
    store = Store(Location(given.require_store()))
    if "descriptors" in given.model_fields_set or not given.images or store.versions():
        return [], ""
    if begun := _descriptors_of_unfinished_run(given, store):
        return begun, f"Descriptors: {', '.join(begun)}, which this store's unfinished first run began with."
    if reason := _reason_for_paper_descriptors(given, cluster):
        return [PAPER], f"Descriptors: the paper's, {reason}."
    return [FAST], (
        "Descriptors: `fast`, since that extra is installed. Its model of 1.5 GB is downloaded if this "
        "machine lacks it. `--descriptors paper` needs no download, but many tagged images."
    )


def _unfinished_first_run(given: Settings, store: Store) -> Manifest | None:
    """The images that a killed first run has described must not be described again in another way."""
    draft = store.draft_after(0)[0]
    return draft if draft and draft.settings["images"] == given.images else None


def _descriptors_of_unfinished_run(given: Settings, store: Store) -> list[str]:
    if not (draft := _unfinished_first_run(given, store)):
        return []
    # The user's own descriptors are given anew by each first run, so such a choice cannot be taken over.
    return [] if draft.settings["vectors"] or draft.settings["functions"] else draft.settings["descriptors"]


def _reason_for_paper_descriptors(given: Settings, cluster: Cluster | None) -> str:
    if given.inria or given.experiment or given.distances:
        return "as in its experiments"
    if given.vectors or given.functions:
        return "beside your own"
    if "variant" in given.model_fields_set and given.variant in PAPER_VARIANTS:
        return f"since {given.variant} is one of its variants"
    if not fast.is_installed():
        return f"since the extra `fast`, which tags far better, is not installed: {fast.INSTALL_COMMAND}"
    if cluster and not all(cluster.on_every_worker(fast.is_installed).values()):
        return "since a worker lacks the extra `fast`, which tags far better"
    return ""
