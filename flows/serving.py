"""A scheduled deployment, on the configured Prefect server or on one of our own."""

import sys
import zoneinfo
from pathlib import Path

from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType

from tagprop.errors import InputError, unknown
from tagprop.jobs.notices import check_addresses
from tagprop.jobs.pipeline import check_early
from tagprop.jobs.planning.resolving import default_descriptors
from tagprop.settings import Settings
from tagprop.store.files.locations import Location
from tagprop.store.records import fingerprint
from tagprop.store.root import Store

from .access import chosen_secret, secret_file
from .servers import server_for_schedule
from .tagging import tag_collection
from .watching import hand_down


def serve(config: Path) -> None:
    settings = Settings.load(config)
    schedule = _schedule(settings, config)
    check_addresses(settings)
    store = Location(settings.require_store())
    try:
        check_early(settings)
    except (InputError, OSError) as error:
        if not Store(store).versions():
            raise
        # After a reboot a network drive may come late, and that must not end a schedule that has worked.
        print(f"Warning: a run would fail now. {error}", file=sys.stderr)
    if not settings.scheduler and (choice := default_descriptors(settings)[1]):
        print(choice, file=sys.stderr)  # Now, since nobody watches the first run.
    hand_down(config)
    with server_for_schedule(settings.prefect_port) as api:
        print(
            f"Serving '{settings.cron}' ({settings.timezone}). Prefect: {api.removesuffix('/api')}",
            file=sys.stderr,
        )
        if not chosen_secret() and secret_file(api).exists():
            print(f"Prefect's page asks for the line in {secret_file(api)}", file=sys.stderr)
        tag_collection.serve(
            name=f"{''.join(filter(str.isalnum, store.name))}-{fingerprint(store.url)[:6]}",
            schedules=[schedule],
            parameters={"config": str(config.resolve())},
            # The store's lock keeps runs apart. A limit on Prefect's server would stay taken after a reboot.
            # The second process is for a run that finds the first at work, and is cancelled.
            limit=2,
            entrypoint_type=EntrypointType.MODULE_PATH,
            print_starting_message=False,
        )


def _schedule(settings: Settings, config: Path) -> CronSchedule:
    if settings.cron is None:
        raise InputError(f'{config} needs a schedule, such as: cron = "0 2 * * *"')
    for name in ("refit", "allow_loss", "allow_worse", "retry_skipped"):
        if getattr(settings, name):
            raise InputError(f"`{name}` confirms a single run. Take it out of the schedule's settings.")
    if settings.timezone not in zoneinfo.available_timezones():
        raise unknown("time zone", settings.timezone, zoneinfo.available_timezones())
    try:
        return CronSchedule(cron=settings.cron, timezone=settings.timezone)
    except ValueError:
        raise InputError(
            f'{settings.cron!r} is not a cron line. "0 2 * * *" is every night at two.'
        ) from None
