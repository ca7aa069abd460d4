"""The commands that look after a store."""

from contextlib import suppress
from typing import Annotated

from typer import Exit, Option

from tagprop.errors import InputError, RunError
from tagprop.settings import Settings
from tagprop.store.files.locations import Location

from . import options
from .output import safe, show_json, tell, tell_what_is_logged

_EXIT_STATUSES = {"healthy": 0, "failed": 1, "stale": 3}


def health(
    store: options.Store = None,
    max_age: Annotated[
        float | None, Option(metavar="HOURS", help="How old the last success may be. Default: 36.")
    ] = None,
    notify: Annotated[bool, Option("--notify", help="Send a notice where it is not healthy.")] = False,
    test_notice: Annotated[
        bool, Option("--test-notice", help="Only send a notice, to try `notify`.")
    ] = False,
    metrics: Annotated[bool, Option("--metrics", help="Print metrics for Prometheus.")] = False,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Exit with 1 if the last run failed, with 3 if the last success is too old, and else with 0."""
    from tagprop.jobs.notices import send_notice
    from tagprop.query.status.health import health_of
    from tagprop.store.root import Store

    if test_notice:
        settings = Settings.load(config, store=store)
        _require_addresses(settings)
        send_notice(settings, "a test", "Notices of failed runs will arrive like this one.", False)
        tell("The notice was sent.")
        return
    try:
        settings = Settings.load(config, store=store, max_age_hours=max_age)
        if notify:
            _require_addresses(settings)
        root = Store(Location(settings.require_store()))
        found = health_of(root, settings.max_age_hours)
    except (InputError, RunError, OSError) as error:
        if notify:
            with suppress(RunError):  # The first failure is the one to show.
                send_notice(
                    Settings.salvaged(config, {"store": store}), "runs cannot be checked", str(error), True
                )
        raise InputError(str(error)) from None
    if metrics:
        from tagprop.views.metrics import metrics_of

        print(metrics_of(root, found).decode(), end="")
    elif as_json:
        show_json(found.as_data())
    else:
        print(safe(found.statement))
    if notify and found.state != "healthy":
        send_notice(settings, "runs need attention", found.statement, True)
    raise Exit(_EXIT_STATUSES[found.state])


def _require_addresses(settings: Settings) -> None:
    from tagprop.jobs.notices import check_addresses

    if not settings.notify:
        raise InputError("Give an address in the setting `notify`, or in TAGPROP_NOTIFY.")
    check_addresses(settings)


def verify(store: options.Store = None, config: options.Config = None) -> None:
    """Check the published version and the log of decisions, and mark what the next run must rebuild."""
    from tagprop.query.maintenance import check_log
    from tagprop.store import upkeep
    from tagprop.store.snapshot import Snapshot

    settings = Settings.load(config, store=store)
    snapshot = Snapshot.published(settings.require_store())
    faults = upkeep.verify_passed_over(snapshot.store) or upkeep.verify_version(snapshot)
    for fault in faults:
        print(fault)
    if faults:
        raise RunError(f"Missing or damaged files: {len(faults):,}. The next `tagprop run` rebuilds them.")
    n_entries, fault = check_log(snapshot, settings)
    if fault:
        raise RunError(fault)
    print(
        f"Version {snapshot.manifest.version} is whole{', and so is its log of decisions' * bool(n_entries)}."
    )


def rollback(
    store: options.Store = None,
    to: Annotated[int | None, Option(metavar="VERSION", help="Default: the version before.")] = None,
    config: options.Config = None,
) -> None:
    """Publish an earlier version again, with its settings."""
    from tagprop.query.maintenance import roll_back
    from tagprop.store.root import Store

    tell_what_is_logged()
    settings = Settings.load(config, store=store)
    root = Store(Location(settings.require_store()))
    restored = roll_back(root, to, settings)
    print(f"Version {restored.version} is published again, as version {root.published().version}.")
