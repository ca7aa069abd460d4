"""Comparisons of what a release gave with what today's code gives. Each lists its complaints."""

import math

TOLERANCE = 1e-6

# The keys of an interface that restrict callers, each with the test that today's value is no stricter.
_RESTRICTIONS = {
    "(required)": lambda released, today: released,
    "(at least)": lambda released, today: released is not None and today <= released,
    "(at most)": lambda released, today: released is not None and today >= released,
}


def differences(released, today, path=""):
    """Where two answers differ. Today's may have more fields."""
    if isinstance(released, dict) and isinstance(today, dict):
        return [
            complaint
            for key, value in released.items()
            for complaint in (
                differences(value, today[key], f"{path}/{key}") if key in today else [f"{path}/{key} is gone"]
            )
        ]
    if isinstance(released, list) and isinstance(today, list):
        if len(released) != len(today):
            return [f"{path} had {len(released)} items, and has {len(today)}"]
        return [
            complaint
            for index, pair in enumerate(zip(released, today, strict=True))
            for complaint in differences(*pair, f"{path}/{index}")
        ]
    return [] if _is_same(released, today) else [f"{path} was {released!r}, and is {today!r}"]


def _is_same(released, today):
    if type(released) is float and type(today) in (int, float):
        return math.isclose(released, today, rel_tol=TOLERANCE, abs_tol=TOLERANCE) or (
            math.isnan(released) and math.isnan(today)
        )
    if type(released) is int and type(today) is float:
        return released == today
    return type(released) is type(today) and released == today


def incompatibilities(released, today, path=""):
    """Where today's interface would break a caller. It may offer more, and must not demand more."""
    if not (isinstance(released, dict) and isinstance(today, dict)):
        return differences(released, today, path)
    complaints = [f"{path}/{key} is gone" for key in released if key not in today | _RESTRICTIONS]
    for key, value in today.items():
        if key in _RESTRICTIONS:
            if not _RESTRICTIONS[key](released.get(key), value):
                complaints.append(f"{path}/{key} was {released.get(key)}, and is {value}")
        elif key in released:
            complaints += incompatibilities(released[key], value, f"{path}/{key}")
        elif isinstance(value, dict) and value.get("(required)"):
            complaints.append(f"{path}/{key} is new and required")
    return complaints


def fields(answer, path=""):
    """The path of every field of a JSON answer, with the items of a list taken together."""
    if isinstance(answer, list):
        return {field for item in answer for field in fields(item, f"{path}[]")}
    if isinstance(answer, dict):
        return {path}.union(*(fields(value, f"{path}/{key}") for key, value in answer.items()))
    return {path}
