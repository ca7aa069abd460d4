"""Applying the limits on tags to every source, so that one odd file cannot stall a run."""

from tagprop.sources.names.hierarchy import SEPARATOR
from tagprop.sources.names.tag_limits import problem_with
from tagprop.sources.tags.protocol import Findings


def within_limits(findings: Findings) -> Findings:
    """An image whose keywords are past a limit keeps its earlier tags, as if its sidecar were broken."""
    for path, keywords in list(findings.keywords.items()):
        if problem := problem_with(list(map(SEPARATOR.join, keywords))):
            del findings.keywords[path]
            findings.partial.pop(path, None)
            findings.in_doubt.add(path)
            findings.unreadable.append(f"{path}: {problem}")
    return findings
