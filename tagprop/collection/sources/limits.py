"""Holding every source to the limits on tags, so that one odd file cannot stall a run."""

from tagprop.collection.hierarchy import SEPARATOR
from tagprop.collection.sources.protocol import Findings
from tagprop.collection.tag_limits import problem_with


def within_limits(findings: Findings) -> Findings:
    """An image whose keywords are past a limit keeps its earlier tags, as if its sidecar were broken."""
    for path, keywords in list(findings.keywords.items()):
        if problem := problem_with(list(map(SEPARATOR.join, keywords))):
            del findings.keywords[path]
            findings.partial.pop(path, None)
            findings.in_doubt.add(path)
            findings.unreadable.append(f"{path}: {problem}")
    return findings
