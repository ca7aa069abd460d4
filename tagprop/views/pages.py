"""What the pages share: the templates, and the way that measures are written."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from tagprop.evaluation.measures import TITLES
from tagprop.query.status.summary import MIN_MEASURED
from tagprop.scoring.calibration.probabilities import LIKELY
from tagprop.sources.decoding.films import is_film

CHECKED_TITLES = ("Proposals", "Checks", "Right, %", "95 % interval")
_FEW_IMAGES = 20
_MIN_FRACTION_OF_A_REASON, _MIN_FRACTION_FOLLOWED = 0.05, 0.2
_REASONS = {
    "name": "the photo's match with the word",
    "neighbours": "similar photos that have the tag",
    "regression": "what the tag's photos have in common",
    "regions": "a part that is like a part of the tag's photos",
    "faces": "the likeness of a face",
    "facts": "when, where and how it was taken",
    "answers": "your answers about the tag",
}
_PLACES = (
    ("upper left", "upper middle", "upper right"),
    ("left", "middle", "right"),
    ("lower left", "lower middle", "lower right"),
)
_TAGS_NAMED = 8
_TRUSTS = {
    "Trust the best proposals of:": ("good",),
    "Look over those of:": ("fair",),
    "Not to be trusted until they are taught:": ("poor",),
    "Given in only one or two events, such as trips, so untested on others:": ("few events",),
    "Too few images to tell:": ("unmeasured", "name only", "no example"),
}
_LINKS = {
    "tagprop checks": ("Checks", "/checks"),
    "tagprop audit": ("Review", "/review"),
    "tagprop ui": ("Teach", "/teach"),
    "tagprop status": ("the Overview", "/overview"),
    "tagprop undo": ("Decisions", "/decisions"),
    "tagprop decisions": ("Decisions", "/decisions"),
    "tagprop faces": ("Faces", "/faces"),
    "tagprop export": ("Export", "/export"),
    "tagprop run --faces": ("A run", "/run"),
    "--faces": ("A run that finds faces", "/run"),
    "--detail low": ("A run with less detail", "/run"),
}


def with_links(text: str) -> Markup:
    """Turn the commands in a message into links to the pages that do the same.

    >>> print(with_links("Answer `tagprop checks`, <not> `this`."))
    Answer <a href="/checks">Checks</a>, &lt;not&gt; <code>this</code>.
    """

    def marked_up(command: str) -> Markup:
        page = next((page for start, page in _LINKS.items() if command.startswith(start)), None)
        return (
            Markup('<a href="{1}">{0}</a>').format(*page)
            if page
            else Markup("<code>{}</code>").format(command)
        )

    parts = re.split("`([^`]+)`", text)
    return Markup().join(marked_up(part) if number % 2 else part for number, part in enumerate(parts))


def figure(name: str, value: float | None) -> str:
    """Per cent, as in the paper, but for the count N+."""
    if value is None:
        return "–"
    return f"{value:.0f}" if name == "n_plus" else f"{100 * value:.1f}"


def basis(measures: Mapping[str, Any]) -> str:
    if measures["measured_on"] == "nothing":
        return "Nothing is measured, as that takes tagged images. `tagprop checks` measures the precision."
    if measures["measured_on"] == "test":
        return f"Measured on {measures['images']:,} test images."
    text = f"Measured by five-fold cross-validation on {measures['images']:,} training images."
    if measures["near_duplicates"]:
        text += f" {measures['near_duplicates']:,} near-duplicates did not vote for each other."
    if measures["images"] < _FEW_IMAGES:
        text += " Those are too few to go by."
    elif measures["lower_bound"]:
        text += " The figures are lower bounds, as a true tag that was not given counts as a mistake."
    return text


def baselines(found: Mapping[str, Any]) -> str:
    model, frequency, names = (figure("map", found[name]) for name in ("model", "frequency", "names"))
    by_names = "" if found["names"] is None else f", and {names} by the tags' names alone"
    return f"On {found['images']:,} images the mAP is {model}, against {frequency} by frequency{by_names}."


def checked(found: Mapping[str, Any]) -> list[tuple[str, int, str, str]]:
    """The cells under CHECKED_TITLES, for each kind of proposal that has checks."""
    kinds = {"Each image's best five": found["best_five"]}
    kinds |= {f"Probability {row['min_precision']} or more": row for row in found["thresholds"]}
    return [
        (
            kind,
            row["checks"],
            figure("right", row["precision"]),
            " to ".join(figure("right", end) for end in row["interval"]),
        )
        for kind, row in kinds.items()
        if row["checks"]
    ]


def reasons_in_words(explanation: Mapping[str, Any]) -> str:
    """What speaks for a tag and what against it, with the strongest reason first."""
    parts = {
        _REASONS.get(name, f"the {name}"): value
        for name, value in explanation["inputs"].items()
        if name != "baseline"
    }
    strongest_first = sorted(parts, key=lambda reason: -abs(parts[reason]))
    floor = _MIN_FRACTION_OF_A_REASON * sum(map(abs, parts.values()))
    in_favour = [reason for reason in strongest_first if parts[reason] > floor]
    against = [reason for reason in strongest_first if parts[reason] < -floor]
    opening = "For it" if explanation["probability"] >= LIKELY or not in_favour else "For it, but too weakly"
    text = f"{opening}: {', then '.join(in_favour) or 'nothing'}."
    text += f" Against it: {', then '.join(against)}." if against else ""
    return "".join(f"{cause[0].upper()}{cause[1:]}. " for cause in explanation["causes"]) + text


def clock(seconds: float) -> str:
    """A time in a film, as a player shows it.

    >>> clock(7.9), clock(3725)
    ('0:07', '1:02:05')
    """
    hours, (minutes, rest) = int(seconds // 3600), divmod(int(seconds % 3600), 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def where_in_words(found: Mapping[str, Any]) -> str:
    """Where a tag is, such as "at 0:07, in the upper left", or "" if that is not known."""
    parts = [f"at {clock(found['time'])}"] if "time" in found else []
    if box := found["box"]:
        across, down = (min(int(1.5 * (box[axis] + box[axis + 2])), 2) for axis in (0, 1))
        parts.append(f"in the {_PLACES[down][across]}")
    return ", ".join(parts)


def follows_in_words(fractions: Mapping[str, float]) -> str:
    """What a tag mostly follows, such as "place, time"."""
    return ", ".join(kind for kind, fraction in fractions.items() if fraction >= _MIN_FRACTION_FOLLOWED)


def trust_in_words(tags: Sequence[Mapping[str, Any]]) -> str:
    sentences = []
    for opening, kinds in _TRUSTS.items():
        if names := [row["tag"] for row in tags if row["trust"] in kinds]:
            others = f" and {len(names) - _TAGS_NAMED:,} more" * (len(names) > _TAGS_NAMED)
            sentences.append(f"{opening} {', '.join(names[:_TAGS_NAMED])}{others}.")
    return " ".join(sentences)


def search_loss(loss: Mapping[str, Any]) -> str:
    found, exact = (
        {name: figure(name, value) for name, value in loss[side].items()} for side in ("approximate", "exact")
    )
    sides = (f"{TITLES[name]} is {found[name]} against {exact[name]}" for name in ("f1", "map"))
    return (
        f"Search is approximate. Beside exact search on {loss['images']:,} images, {' and '.join(sides)}, "
        f"and {loss['weight_found']:.0%} of the neighbours' weight is found."
    )


def text_search_loss(loss: Mapping[str, Any]) -> str:
    if loss["exact"]:
        return "Search by text compares every image in a collection of this size, and misses none."
    return (
        f"Search by text is approximate. For the names of {loss['texts']} tags, it finds {loss['found']:.0%} "
        f"of the {loss['best']} best matches, and misses the rest."
    )


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tagprop.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PHRASES = figure, basis, baselines, checked, reasons_in_words, trust_in_words, search_loss, text_search_loss
_TEMPLATES.globals.update(
    {phrase.__name__: phrase for phrase in (*_PHRASES, follows_in_words, clock, is_film)}
)
_TEMPLATES.globals.update(titles=TITLES, checked_titles=CHECKED_TITLES, min_measured=MIN_MEASURED)
_TEMPLATES.filters.update(thousands="{:,}".format, with_links=with_links)


def fill(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
