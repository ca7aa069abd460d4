"""The seam for export formats."""

import io
import json

import lines_format  # noqa: F401 (it registers itself)
import pyarrow.parquet as pq
import pytest

from helpers import help_of, in_process
from tagprop import InputError
from tagprop.export.csv import CSV
from tagprop.export.protocol import Output, Request
from tagprop.query.answers import Answers


def test_a_format_from_one_file_is_offered_and_written(finished, tmp_path):
    for name in ("LINES", "parquet"):
        in_process(
            "export", "--store", finished.store, "--format", name, "--out", tmp_path / name, "--top", 2
        )
    rows = [json.loads(line) for line in (tmp_path / "LINES").read_text().splitlines()]
    assert len(rows) == 2 * 45 and rows == pq.read_table(tmp_path / "parquet").to_pylist()
    assert "csv, parquet, jsonl, coco, xmp, exiftool, lines" in help_of("export")


@pytest.mark.parametrize(("name", "note"), [("table", ""), ("table.CSV", ""), ("table.xlsx", ", as csv")])
def test_the_format_is_named_only_where_the_suffix_would_mislead(finished, tmp_path, name, note):
    told = []
    request = Request(Answers(finished.snapshot), str(tmp_path / name), top=1)
    CSV.write(request, Output(io.BytesIO(), told.append, told.append))
    assert told[0].endswith(f"{tmp_path / name}{note}.")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "parqet"], "Did you mean 'parquet'"),
        (["--format", "xmp", "--since", 0], "--since is for --format csv or parquet or jsonl or lines"),
        (["--stem-names"], "--stem-names is for --format xmp"),
    ],
)
def test_a_format_refuses_the_flags_of_others(finished, flags, message):
    with pytest.raises(InputError, match=message):
        in_process("export", "--store", finished.store, *flags)
