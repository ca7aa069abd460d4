"""An export format in one file: JSON Lines."""

import json

from tagprop.export.registry import FORMATS
from tagprop.export.tables import TableFormat


def write(schema, tables, sink):
    for table in tables:
        sink.writelines(json.dumps(row).encode() + b"\n" for row in table.to_pylist())


FORMATS.register(TableFormat("lines", "proposals.lines", write))
