"""Adding the built-in everyday words where the owner has too few tags."""

from collections.abc import Iterator

from tagprop.catalog.engine import Engine
from tagprop.catalog.images import Image
from tagprop.jobs.context import Context
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.planning.everyday_words import uses_everyday_words, with_everyday_words
from tagprop.jobs.scan.reviewing import Decided
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.sources.tags.word_list import read_everyday_words
from tagprop.store.artifacts.catalog import Catalog

_TRAINING = "files WHERE problem = '' AND NOT test AND len(tags) > 0"


def choose_words(context: Context, engine: Engine, decided: Decided, reads_text: bool) -> Thesaurus:
    """The owner's thesaurus, with the everyday words where they apply. The engine has the table `files`."""
    baseline = context.baseline(Catalog)
    earlier = baseline.catalog.summary if baseline else None

    def keywords() -> Iterator[list[str]]:
        seen = set()  # Identical copies are one image.
        for sha256, tags, partial in engine.each(f"SELECT content, tags, partial FROM {_TRAINING}"):
            if sha256 not in seen:
                seen.add(sha256)
                yield Image(tags, False, decided.decided_labels.get(sha256), partial).tags_that_complete

    n_images = engine.count("files WHERE problem = ''")
    if uses_everyday_words(context.settings, reads_text, earlier, keywords(), n_images):
        context.journal.note(
            f"Words: a built-in list of {len(read_everyday_words())} everyday words, since you have no "
            "list and few or no keywords. To use your own words, name a list with --vocabulary."
        )
        return with_everyday_words(decided.thesaurus)
    if earlier and earlier.has_everyday_words:
        context.journal.note(
            "Your own words now replace the built-in list. The words that you have decided on stay."
        )
    if not decided.thesaurus.listed and not engine.count(_TRAINING):
        check_beginning(context.settings, False, reads_text)
    return decided.thesaurus
