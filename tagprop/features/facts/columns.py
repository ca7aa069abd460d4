"""The further columns of a tag table. Each is a kind of fact, whose values are the same or different."""

import pyarrow as pa
import pyarrow.compute as pc

from tagprop.features.facts.protocol import FactKind, one_token_each

PREFIX = "column "


def column_kind(name: str) -> FactKind:
    return FactKind(
        PREFIX + name,
        "columns",
        lambda facts: one_token_each(pc.map_lookup(facts["columns"], name, "first")),
        lambda _: f"with the same {name} as",
        prior=0.03,
        is_written=True,
    )


def column_kinds(facts: pa.Table) -> list[FactKind]:
    names = {name for chunk in facts["columns"].chunks for name in chunk.keys.unique().to_pylist()}
    return list(map(column_kind, sorted(names)))
