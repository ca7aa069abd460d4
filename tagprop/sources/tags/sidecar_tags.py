"""What the sources have in common that read tags from inside the images or from their sidecars."""

from collections.abc import Iterable

import webencodings

from tagprop.sources.metadata.sidecars import UNREAD
from tagprop.sources.tags.protocol import Findings
from tagprop.sources.xmp.keywords import Keyword, Keywords, deduplicated, leaves


def decoded(data: bytes, encoding: str) -> str | Keywords:
    """A sidecar's text, or else `Keywords` whose `problem` says that the encoding is wrong."""
    try:
        return webencodings.decode(data, encoding, errors="strict")[0]
    except (UnicodeDecodeError, LookupError):
        return Keywords(problem=f"it is not {encoding} text, so name its encoding with --encoding")


def is_readable(findings: Findings, path: str, name: str, found: Keywords) -> bool:
    """Whether the sidecar `name` of the image `path` could be read. If not, note that in `findings`."""
    if not found.problem:
        return True
    if (remark := f"{name}: {found.problem}") not in findings.unreadable[-1:]:
        findings.unreadable.append(remark)
    if found.problem.startswith(UNREAD):  # Any other fault would last, and freeze the image's tags for good.
        findings.in_doubt.add(path)
    return False


def add_keywords(
    findings: Findings, path: str, keywords: Iterable[Keyword], are_people: bool = False
) -> None:
    """Add keywords to an image. People's names are partial: naming a face says nothing of other tags."""
    new = list(keywords)
    findings.keywords[path] = deduplicated([*findings.keywords.get(path, ()), *new])
    if are_people:
        findings.partial.setdefault(path, set()).update(leaves(new))
