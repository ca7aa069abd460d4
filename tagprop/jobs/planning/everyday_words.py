"""When a run tags from the built-in list of everyday words, and when the owner's own words replace it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tagprop.scoring.heads.registry import head_of
from tagprop.settings import Settings
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.sources.tags.word_list import read_everyday_words
from tagprop.store.catalog.catalog import CatalogSummary

# Fewer images with keywords are strays, such as downloaded pictures, and make no vocabulary.
MIN_IMAGES_WITH_OWN_KEYWORDS = 10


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
    return replace(thesaurus, listed=listed | thesaurus.listed, has_everyday_words=True)
