"""Finding the keywords that the owner has added to a photo or deleted from it since the last scan.

A photo's keywords lie in several fields of several files, and a tool changes only some of those. The files
alone cannot show whether a keyword was deleted in one place or added in another, but the last scan can.
"""

from collections.abc import Mapping, Sequence

from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp.keywords import Keyword, Keywords, leaves

# By a keyword's key: True if the owner's last edit added it, and False if that edit deleted it.
Edits = dict[str, bool]


def edits_since(earlier: Mapping[str, Keywords], now: Mapping[str, Keywords]) -> Edits:
    """Compare the files that both scans read, given by name. A keyword that only moved counts as added."""
    added, deleted = set[str](), set[str]()
    for name in earlier.keys() & now.keys():
        before, after = earlier[name].fields, now[name].fields
        for field, keys in after.items():
            added |= set(keys).difference(before.get(field, ()))
            deleted |= set(before.get(field, ())).difference(keys)
    return dict.fromkeys(deleted, False) | dict.fromkeys(added, True)


def apply_edits(
    edits: Edits, keywords: Sequence[Keyword], in_any_file: Sequence[Keyword]
) -> tuple[list[Keyword], Edits]:
    """Return the edited keywords, and the edits that had an effect, which the next scan must reapply."""
    if not edits:
        return list(keywords), {}
    before = leaves(keywords)
    kept = [keyword for keyword in keywords if edits.get(tag_key(keyword[-1]), True)]
    added = {key for key, is_added in edits.items() if is_added} - before
    kept += [keyword for keyword in in_any_file if tag_key(keyword[-1]) in added]
    return kept, {key: edits[key] for key in sorted(before ^ leaves(kept))}
