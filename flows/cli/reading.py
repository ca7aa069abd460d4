"""The commands that only read, and answer at once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tagprop.errors import InputError, RunError
from tagprop.settings import Settings

from . import options
from .output import safe, show_json, show_quality, show_table, tell, tell_what_is_logged

if TYPE_CHECKING:
    from tagprop.query.stored import StoredCollection

_NEIGHBOURS_SHOWN, _TAGS_SHOWN = 5, 15
_PAST_THE_END = 20


def _open(store: str | None, config: Path | None) -> "StoredCollection":
    from tagprop.query.stored import StoredCollection

    tell_what_is_logged()
    settings = Settings.load(config, store=store)
    return StoredCollection(settings.require_store(), settings)


def tags(
    images: options.Images = None,
    tags: options.Tags = None,
    as_json: options.Json = False,
    config: options.Config = None,
    path_column: options.PathColumn = None,
    tags_column: options.TagsColumn = None,
    tag_separator: options.TagSeparator = None,
    encoding: options.Encoding = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    min_count: options.MinCount = None,
    folder_tags: options.FolderTags = None,
    vocabulary: options.Vocabulary = None,
    learn_ancestors: options.LearnAncestors = None,
    hierarchy_separator: options.HierarchySeparator = None,
    photo_tool: options.PhotoTool = None,
) -> None:
    """Show every image with its tags as a run would read them. Changes nothing."""
    flags = {name: value for name, value in locals().items() if name != "as_json"}
    from tagprop.jobs.scan.preview import preview_tags

    found, notes, summary = preview_tags(Settings.load(**flags))
    for note in notes:
        tell(f"Warning: {note}")
    if as_json:
        show_json(found)
    else:
        for path, image_tags in found.items():
            print(safe(f"{path}: {'; '.join(image_tags)}"))
    for line in summary:
        tell(line)
    n_tagged = sum(map(bool, found.values()))
    in_use = {tag for image_tags in found.values() for tag in image_tags}
    tell(f"{len(found):,} images, {n_tagged:,} of them tagged, with {len(in_use):,} tags.")


def status(store: options.Store = None, as_json: options.Json = False, config: options.Config = None) -> None:
    """Show what a store holds, its measures, its skipped files and its latest runs."""
    from tagprop.views.pages import follows_in_words, search_loss, text_search_loss

    state = _open(store, config).status()
    if as_json:
        show_json(state)
        return
    print(
        f"Version {state['version']}: {state['images']:,} images, {state['tagged']:,} of them tagged "
        f"({state['training']:,} for training), and {state['words']:,} tags."
    )
    if state["to_come"]:
        print(state["to_come"]["statement"])
    for encoder in state["encoders"]:
        print(safe(f"Vectors of {encoder['model']}: {'; '.join(encoder['runtimes'])}."))
    print()
    show_quality(state)
    for warning in state["baselines"]["warnings"] if state["baselines"] else ():
        print(safe(f"Warning: {warning}"))
    if state["search_loss"]:
        print(search_loss(state["search_loss"]))
    if state["text_search_loss"]:
        print(text_search_loss(state["text_search_loss"]))
    print()
    shown = [
        [row["tag"], row["trust"], follows_in_words(row["follows"]), row["examples"]]
        for row in state["tags"][:_TAGS_SHOWN]
    ]
    show_table(["Tag", "Trust", "Follows", "Examples"], shown, text_columns=3)
    if any(row["trust"] == "few events" for row in state["tags"][:_TAGS_SHOWN]):
        print('"few events": given in only one or two events, such as trips, so untested on others.')
    if len(state["tags"]) > len(shown):
        print(f"The report and --json have the other {len(state['tags']) - len(shown):,} tags.")
    print()
    runs = [
        [
            run["started"],
            run["outcome"],
            run["version"] or "",
            run["described"],
            f"{sum(run['seconds'].values()):.1f}",
        ]
        for run in state["runs"]
    ]
    show_table(["Run", "Outcome", "Version", "Described", "Seconds"], runs, text_columns=2)
    if state["failure"]:
        print(f"\n{safe(state['failure'])}")
    if state["skipped"]:
        print()
        show_table(["Skipped file", "Reason"], [file.values() for file in state["skipped"]], text_columns=2)


def annotate(
    images: Annotated[
        list[str], Argument(metavar="IMAGE...", help="Image files or folders, in the store or not.")
    ],
    store: options.Store = None,
    top: options.Top = None,
    min_precision: options.MinPrecision = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Give the tags that are probably right for any image files, each with its probability."""
    collection, failures = _open(store, config), []
    proposals = collection.annotate(
        images,
        options.parse_top(top),
        min_precision=min_precision,
        on_error=lambda _, error: failures.append(error),
    )
    if len(failures) == 1 and not proposals:
        raise failures[0]
    if as_json:
        show_json(proposals)
    else:
        for path, proposed in proposals.items():
            print(safe(f"{path}: {'; '.join(map(_in_brief, proposed))}"))
    if (n_without := sum(not proposed for proposed in proposals.values())) and top is None:
        tell(
            f"Images with no tag that is likely enough: {n_without:,} of {len(proposals):,}. "
            "`--top 5` alone shows their best tags, however unlikely."
        )
    for error in failures:
        tell(f"Warning: {error}")
    if failures:
        kind = InputError if all(isinstance(error, InputError) for error in failures) else RunError
        raise kind(
            f"Files that could not be annotated: {len(failures):,} of {len(failures) + len(proposals):,}."
        )


def _in_brief(proposal: dict[str, Any]) -> str:
    return f"{proposal['tag']} {proposal['probability']:.0%}{_at_time(proposal)}"


def _at_time(found: dict[str, Any]) -> str:
    if "time" not in found:
        return ""
    from tagprop.views.pages import clock

    return f" at {clock(found['time'])}"


def search(
    wanted: Annotated[
        list[str] | None, Argument(metavar="[TAG]...", help="The tags that an image must all have.")
    ] = None,
    store: options.Store = None,
    without: Annotated[
        list[str] | None, Option(metavar="TAG", help="Leave out the images with this tag. May be repeated.")
    ] = None,
    any_tag: Annotated[bool, Option("--any", help="One of the tags is enough.")] = False,
    top: Annotated[
        int | None,
        Option(metavar="N", help="Show the best N images, whether they match or not. Default: all matches."),
    ] = None,
    untagged: Annotated[
        bool, Option("--untagged", help="Leave out the images that you have tagged.")
    ] = False,
    text: Annotated[
        str, Option(metavar="WORDS", help="Find images that any words describe, or that are captioned so.")
    ] = "",
    like: Annotated[str | None, Option(metavar="IMAGE", help="Find images that are like this one.")] = None,
    folder: Annotated[str, Option(metavar="PATH", help="Only images below this folder.")] = "",
    since: Annotated[
        str, Option(metavar="DATE", help="Only those taken from 2019, 2019-06 or 2019-06-03.")
    ] = "",
    until: Annotated[str, Option(metavar="DATE", help="Only those taken up to the end of this.")] = "",
    near: Annotated[
        str | None, Option(metavar="LAT,LON|IMAGE", help="Only those taken near a position or a photo.")
    ] = None,
    within: Annotated[float | None, Option(metavar="KM", help="How near. Default: 1.")] = None,
    place: Annotated[str, Option(metavar="NAME", help="Only those from a town, a region or a country.")] = "",
    camera: Annotated[str, Option(metavar="NAME", help="Only those taken with this camera or lens.")] = "",
    event: Annotated[str | None, Option(metavar="IMAGE", help="Only those of this photo's event.")] = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Find images by their own and their proposed tags, by words, by likeness, and by their facts."""
    found = _open(store, config).search(
        wanted or (),
        top,
        untagged,
        without=without or (),
        any=any_tag,
        text=text,
        like=like,
        folder=folder,
        since=since,
        until=until,
        near=near,
        within=within,
        place=place,
        camera=camera,
        event=event,
    )
    if as_json:
        show_json(found)
    else:
        for image in found:
            kind = "tagged" if image["tagged"] else "proposed" if wanted else "untagged"
            print(safe(f"{image['score']:.3f}  {kind:8}  {image['path']}{_at_time(image)}"))
    if found.n_undated:
        tell(f"Images that were left out, as they have no date: {found.n_undated:,}.")
    if not found.n_unlikely:
        if not found:
            tell("Nothing matches.")
    elif found:
        tell(f"Matches: {len(found):,}. `--top {len(found) + _PAST_THE_END}` shows less likely images too.")
    else:
        tell(f"Nothing matches. `--top {_PAST_THE_END}` shows the closest images all the same.")


def duplicates(
    store: options.Store = None, as_json: options.Json = False, config: options.Config = None
) -> None:
    """List identical files, copies that the pixels confirm, bursts and similar images."""
    groups = _open(store, config).duplicates()
    if as_json:
        show_json(groups)
        return
    for group in groups:
        print(f"{group['kind']}:")
        gone = set(group["gone"])
        for path in group["paths"]:
            print(f"  {safe(path)}" + " (gone)" * (path in gone))
    counted = f"Groups: {len(groups):,}. Only `identical` and `alike` files are copies of each other."
    tell(counted if groups else "No duplicates were found.")


def explain(
    image: Annotated[str, Argument(metavar="IMAGE", help="An image file, or a path in the collection.")],
    tag: Annotated[str, Argument(metavar="TAG")],
    store: options.Store = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show the probability that a tag is right for an image, and the reasons for it."""
    from tagprop.views.pages import reasons_in_words, where_in_words

    found = _open(store, config).explain(image, tag)
    if as_json:
        show_json(found)
        return
    print(safe(f"{found['tag']}: the probability that it is right is {found['probability']:.0%}."))
    print(safe(reasons_in_words(found)))
    if where := where_in_words(found):
        box = f" (the box {', '.join(f'{side:.2f}' for side in found['box'])})" if found["box"] else ""
        print(f"It shows most {where}{box}.")
    if found["neighbours"]:
        print("The photos with this tag that count most:")
    for neighbour in found["neighbours"][:_NEIGHBOURS_SHOWN]:
        print(safe(f"  {neighbour['path']}"))


def audit(
    store: options.Store = None,
    top: Annotated[int, Option(metavar="N", help="Entries in each list.")] = 20,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """List the training images' tags that are probably missing, and probably wrong."""
    lists = _open(store, config).audit(top)
    if as_json:
        show_json(lists)
        return
    for kind, entries in lists.items():
        rows = [[entry["tag"], entry["path"], f"{entry['probability']:.1%}"] for entry in entries]
        show_table([f"Probably {kind}", "Image", "Probability"], rows, text_columns=2)
        print()
