"""Files to descriptors: decoding and batching, for a run, a dry run and new images alike."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from itertools import islice
from typing import NamedTuple

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.features.extractors import Extractor
from tagprop.sources.decoding.contents import Content, Pictures, check_file_size, scenes_in
from tagprop.sources.decoding.films import is_film
from tagprop.sources.decoding.images import decode
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.files import N_READERS, OUT_OF_MEMORY, Unavailable, as_unavailable, prefetch
from tagprop.store.files.locations import printable

Watch = Callable[[str], AbstractContextManager[object]]  # Given a path, wraps the work on that file.
_Pixels = dict[tuple[int, bool], Pictures]  # One file's decodings, by size and whether a preview may serve.


class Failure(NamedTuple):
    reason: str
    lasting: bool  # The fault is in the file, so another try would fail too.


class Described:
    """The descriptors of some files, each as files × length. A row that is not in `rows` holds zeros."""

    def __init__(self, extractors: Mapping[str, Extractor], n_rows: int) -> None:
        self.rows: set[int] = set()
        self.failures: dict[int, Failure] = {}
        self.runtimes: dict[str, str] = {}  # By config hash, for the encoders that were used.
        self.by_config = {
            config_hash: extractor.zeros(n_rows) for config_hash, extractor in extractors.items()
        }

    @property
    def by_name(self) -> dict[str, Array]:
        return {name: vectors for arrays in self.by_config.values() for name, vectors in arrays.items()}

    @contextmanager
    def noting_failure(self, row: int) -> Iterator[None]:
        """Record a failure to read or decode a file in `failures`, and carry on."""
        try:
            yield
        except (Undecodable, Unavailable) as error:
            self.failures[row] = Failure(str(error), lasting=isinstance(error, Undecodable))
        except MemoryError:
            self.failures[row] = Failure(OUT_OF_MEMORY, lasting=False)


def describe_files(
    extractors: Mapping[str, Extractor],
    paths: Sequence[str],
    read: Callable[[int], Content | None],
    watch: Watch = nullcontext,
    one_by_one: bool = False,
    n_decoders: int = 1,
) -> Described:
    """Decode and describe files. `read` gives the content at a position in `paths`, or None to skip it.

    Threads read and decode the next files while a batch is described. `watch` is entered with the first path
    of each batch. `one_by_one` uses no threads or batches, so all the work on a file lies inside its `watch`.
    With no extractors, nothing is read.
    """
    described, decoding = Described(extractors, len(paths)), threading.Semaphore(n_decoders)
    forms = {(extractor.size, extractor.takes_previews) for extractor in extractors.values()}
    uses_profiles = all(extractor.uses_profiles for extractor in extractors.values())

    def load(row: int) -> _Pixels | None:
        if (content := read(row)) is None:
            return None
        check_file_size(paths[row], len(content) if isinstance(content, bytes) else 0)
        with decoding, as_unavailable():
            if scenes := scenes_in(content, max(forms)[0], paths[row]):
                return {form: scenes.scaled(form[0]) for form in forms}
            assert isinstance(content, bytes)
            return {
                (size, preview): Pictures([decode(content, size, paths[row], preview, uses_profiles)], [])
                for size, preview in forms
            }

    def describe_batch(pixels: Mapping[int, _Pixels]) -> None:
        rows, found = list(pixels), dict[str, Array]()
        for config_hash, extractor in extractors.items():
            if extractor.runtime:
                described.runtimes[config_hash] = extractor.runtime()
            if found.keys() >= extractor.lengths.keys():  # They came with the regions.
                continue
            form = extractor.size, extractor.takes_previews
            try:
                found |= extractor.describe_files([by_form[form] for by_form in pixels.values()])
            except InputError as error:
                raise InputError(f"{printable(paths[rows[0]])}: {error}") from error
        for name, vectors in described.by_name.items():
            vectors[rows] = found[name]
        described.rows.update(rows)

    def describe_together(loaded: Sequence[tuple[int, Callable[[], _Pixels | None]]]) -> Iterator[int]:
        """Describe a batch. Yield the rows to retry alone: a failed batch does not show the faulty file."""
        pixels: dict[int, _Pixels] = {}
        for row, result in loaded:
            with described.noting_failure(row):
                try:
                    if decoded := result():
                        pixels[row] = decoded
                except MemoryError:
                    yield row
        try:
            with watch(paths[loaded[0][0]]):
                if pixels:
                    describe_batch(pixels)
        except MemoryError:
            yield from pixels
        except InputError:
            for row, alone in pixels.items():  # Fail again, with an error that names the faulty file.
                describe_batch({row: alone})

    every_row = range(len(paths) if extractors else 0)
    # The frames of several films would not fit a worker's memory.
    single_rows = [row for row in every_row if one_by_one or is_film(paths[row])]
    batched_rows = sorted(set(every_row).difference(single_rows))
    batch = max((extractor.batch for extractor in extractors.values()), default=1)
    n_threads = N_READERS + n_decoders
    with closing(prefetch(load, batched_rows, n_threads, batch + n_threads)) as ahead:
        while loaded := list(islice(ahead, batch)):
            single_rows += describe_together(loaded)
    for row in single_rows:
        with described.noting_failure(row), watch(paths[row]):
            if pixels := load(row):
                describe_batch({row: pixels})
    return described
