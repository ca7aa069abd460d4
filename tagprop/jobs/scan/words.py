"""Adding the built-in everyday words where the owner has too few tags."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tagprop.catalog.engine import Engine
from tagprop.catalog.images import Image
from tagprop.jobs.context import Context
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.scan.reviewing import Decided
from tagprop.scoring.heads.registry import head_of
from tagprop.settings import Settings
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.tags.thesaurus import Thesaurus, described
from tagprop.sources.tags.word_list import read_everyday_words
from tagprop.store.catalog.catalog import Catalog, CatalogSummary

# Fewer images with keywords are strays, such as downloaded pictures, and make no vocabulary.
MIN_IMAGES_WITH_OWN_KEYWORDS = 10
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
            "Your own words now replace the built-in list. The words that you have accepted stay."
        )
    if not decided.thesaurus.listed and not engine.count(_TRAINING):
        check_beginning(context.settings, False, reads_text)
    return decided.thesaurus


def uses_everyday_words(
    settings: Settings,
    reads_text: bool,
    earlier: CatalogSummary | None,
    keywords: Iterable[Sequence[str]],
    n_images: int,
) -> bool:
    """`keywords` has the owner's tags of each training image, without faces and answers to proposals."""
    if settings.vocabulary or not (reads_text and head_of(settings.variant).reads_names):
        return False
    ignored = set(map(tag_key, settings.exclude_tags))
    has_named_tags = not settings.reads_keywords or settings.folder_tags
    if has_named_tags or (earlier and not earlier.has_everyday_words):
        n_needed = 1
    else:
        n_needed = min(MIN_IMAGES_WITH_OWN_KEYWORDS, n_images // 2 + 1)
        if earlier:  # A word of the list among a photo's keywords is most likely an accepted proposal.
            ignored |= {tag_key(word.keyword[-1]) for word in read_everyday_words()}
    n_tagged = 0
    for tags in keywords:
        n_tagged += not ignored.issuperset(map(tag_key, tags))
        if n_tagged >= n_needed:
            return False
    return True


def with_everyday_words(thesaurus: Thesaurus) -> Thesaurus:
    """The descriptions that the owner gave while teaching replace those of the list."""
    listed = {word.keyword[-1]: word.description for word in read_everyday_words()}
    return replace(thesaurus, listed=described(listed, thesaurus.listed), has_everyday_words=True)
