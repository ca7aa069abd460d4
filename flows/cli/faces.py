"""The command that lists and names groups of faces, and deletes all that is kept of faces."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.store.files.locations import Location

from . import options
from .opening import open_to_decide
from .output import safe, show_json, tell

if TYPE_CHECKING:
    from tagprop.query.answers import Answers

_FACES_SHOWN = 5


def faces(
    store: options.Store = None,
    group: Annotated[str | None, Option(metavar="ID", help="The group to show in full, or to name.")] = None,
    name: Annotated[str | None, Option(metavar="TAG", help="Give that group's photos this name.")] = None,
    forget: Annotated[bool, Option("--forget", help="Delete all that the store keeps of faces.")] = False,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """List groups of faces that have no name, name one of them, or delete the store's face data."""
    if (forget and (group or name)) or (name is not None and not group):
        raise InputError("Give --group with or without --name, or give --forget alone.")
    if forget:
        _forget(Settings.load(config, store=store))
        return
    with open_to_decide(store, config) as answers:
        groups = answers.face_groups()
        if group and not (groups := [found for found in groups if found["group"] == group]):
            raise InputError(f"There is no group {group!r} now. `tagprop faces` lists them.")
        if name is not None:
            _name(answers, groups[0], name)
        elif as_json:
            show_json(groups)
        else:
            _show(groups, None if group else _FACES_SHOWN)


def _name(answers: "Answers", group: dict[str, Any], name: str) -> None:
    recorded = answers.decide_at([(face["path"], name, "accept", face["box"]) for face in group["faces"]])
    tell(f"Accepted {recorded[0].tag} on {len(recorded):,} images. `tagprop undo` takes that back.")


def _show(groups: list[dict[str, Any]], n_shown: int | None) -> None:
    for group in groups:
        print(f"{group['group']}: {len(group['faces']):,} faces")
        for face in group["faces"][:n_shown]:
            print(safe(f"  {face['path']}"))
    advice = "Look at them in `tagprop ui`, or name one with --group ID --name NAME."
    tell(f"Groups: {len(groups):,}. {advice}" if groups else "No group of faces is left without a name.")


def _forget(settings: Settings) -> None:
    from tagprop.store import upkeep
    from tagprop.store.root import Store

    had_faces = upkeep.forget_faces(Store(Location(settings.require_store())))
    tell(
        "The store's face data is deleted, with the versions that had it. Your names and decisions stay, "
        "and so do the proposals until the next run."
        if had_faces
        else "The store has no face data."
    )
    if settings.faces:
        tell("Warning: your settings name `faces`, so the next run will find the faces again.")
