"""What the sources share that read text, JSON and Picasa's files beside the images."""

from collections.abc import Iterable

from tagprop.sources.metadata.sidecars import UNREAD
from tagprop.sources.tags.protocol import Findings
from tagprop.sources.xmp.keywords import Keyword, Keywords, leaves, once_each


def is_readable(findings: Findings, path: str, name: str, found: Keywords) -> bool:
    """Whether the file `name` could be read for the image `path`. If not, that is noted in `findings`."""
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
    """The names of people leave a photo's list of tags open: to name a face says nothing of the rest."""
    new = list(keywords)
    findings.keywords[path] = once_each([*findings.keywords.get(path, ()), *new])
    if are_people:
        findings.partial.setdefault(path, set()).update(leaves(new))
