"""Each image's tags, from wherever the settings say: a table or the files' keywords, and folder names."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from tagprop.catalog.vocabulary import Vocabulary
from tagprop.collection.images import Undecodable
from tagprop.collection.keywords import Keywords
from tagprop.collection.sidecars import Sidecars, Sources, file_keywords, sidecar_keywords
from tagprop.collection.source import Survey, some_of, survey
from tagprop.collection.spelling import tag_key
from tagprop.collection.tables import Annotation
from tagprop.settings import Settings
from tagprop.store.locations import Location, printable


class Annotator:
    """`sidecars` holds every sidecar's keywords where there is no table."""

    def __init__(self, settings: Settings, found: Survey, sidecars: Mapping[str, Keywords]) -> None:
        self._settings, self._found, self._parsed = settings, found, sidecars
        self._names = Sidecars(found.listing)
        self._parents: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        self._machine: Counter[str] = Counter()
        self._problems = [f"{name}: {own.problem}" for name, own in sidecars.items() if own.problem]

    def has_broken_sidecar(self, path: str) -> bool:
        return bool(self._parsed) and any(
            self._parsed[name].problem for name in self._names.of(path) + self._names.of_raw(path)
        )

    def annotate(self, path: str, embedded: Keywords) -> Annotation:
        annotation = self._found.annotations.get(path, Annotation())
        tags = list(annotation.tags)
        if self._settings.reads_keywords:
            sources = Sources.of(path, embedded, self._names, self._parsed)
            keywords, machine = sources.keywords(), sources.machine_keywords()
            if self._settings.machine_tags:
                keywords += machine
            else:
                self._machine.update(keyword[0] for keyword in machine)
            for *parents, tag in keywords:
                tags.append(tag)
                self._parents[tag_key(tag)].update([tuple(parents)] if parents else [])
            self._problems += [f"{path}: {embedded.problem}"] * bool(embedded.problem)
        if self._settings.folder_tags:
            tags += PurePosixPath(printable(path)).parts[:-1]
        return Annotation(tags, annotation.test)

    def hierarchies(self) -> dict[str, list[str]]:
        """The commonest place of each tag that has one, by the tag's key."""
        return {key: list(counts.most_common(1)[0][0]) for key, counts in self._parents.items() if counts}

    def notes(self) -> list[str]:
        notes = [f"Metadata that could not be read: {some_of(self._problems)}."] * bool(self._problems)
        if self._machine:
            counts = ", ".join(f"{count:,} under `{branch}`" for branch, count in self._machine.items())
            notes.append(
                f"Other programs' keywords were left out: {counts}. The setting `machine_tags` keeps them."
            )
        return notes


def sidecars_to_read(settings: Settings, found: Survey, paths: list[str]) -> list[str]:
    names = Sidecars(found.listing)
    return (
        sorted({name for path in paths for name in names.of(path) + names.of_raw(path)})
        if settings.reads_keywords
        else []
    )


def preview(settings: Settings) -> tuple[dict[str, list[str]], list[str]]:
    """Every image's tags in the vocabulary's spelling, and the notes on reading them."""
    found = survey(settings)
    tags, notes = read_tags(settings, found, list(found.listing.images))
    failures = [f"{printable(path)} {reason}." for path, reason in found.listing.failures.items()]
    return {printable(path): own for path, own in tags.items()}, found.notes + notes + failures


def read_tags(settings: Settings, found: Survey, paths: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    root, names = Location(settings.images or ""), sidecars_to_read(settings, found, paths)

    def embedded(path: str) -> Keywords:
        try:
            return file_keywords(root / path)
        except (Undecodable, OSError) as error:
            return Keywords(problem=str(error))

    with ThreadPoolExecutor(4) as pool:  # The time goes in waiting for files.
        annotator = Annotator(
            settings,
            found,
            dict(zip(names, pool.map(sidecar_keywords, [root / name for name in names]), strict=True)),
        )
        inside = pool.map(embedded, paths) if settings.reads_keywords else [Keywords()] * len(paths)
        tags = {path: annotator.annotate(path, own).tags for path, own in zip(paths, inside, strict=True)}
    vocabulary = Vocabulary(tags.values(), settings)
    spelt = {
        path: sorted(vocabulary.tags[word] for word in vocabulary.ids_of(own)) for path, own in tags.items()
    }
    return spelt, annotator.notes()
