"""Importing a large log of decisions: its memory, its limits, and long chains of renames and edits."""

import json
import random
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from helpers import ending, in_process
from tagprop.catalog.decisions.entries import Decision, as_lines, parse_lines
from tagprop.catalog.decisions.log_state import LogState
from tagprop.store.files.locations import Location

START = datetime(2025, 1, 1, tzinfo=UTC)


def entry(number, **fields):
    usual = {"action": "accept", "content": f"{number:064x}", "path": f"2019/{number}.jpg", "tag": "sea"}
    return Decision(id=f"{number:032x}", time=START + timedelta(seconds=number), **usual | fields)


def rename(number, tag, to, **fields):
    return entry(number, action="rename", content="", path="", tag=tag, to=to, **fields)


def test_an_import_takes_under_a_kilobyte_a_line(tmp_path):
    n_lines, file = 5000, tmp_path / "backup.jsonl"
    file.write_bytes(b"")
    command = ("decisions", "--store", tmp_path / "store", "--import", file)
    in_process(*command)  # So that its modules are loaded.
    file.write_bytes(lines := as_lines(map(entry, range(n_lines))))
    tracemalloc.start()
    try:
        in_process(*command)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [log.read_bytes() for log in (tmp_path / "store-decisions").iterdir()] == [lines]
    assert peak < 1000 * n_lines


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: file.truncate(200_000_001), "200,000,001 bytes"),
        (lambda file: file.write(b"never parsed\r" * 500_001), "500,001 lines"),
        (lambda file: file.write(as_lines(entry(n, tag=f"t{n}") for n in range(10_001))), "10,001 different"),
        (lambda file: file.write(as_lines(rename(n, "a", "b") for n in range(1001))), "1,001 renames"),
    ],
)
def test_a_file_past_a_limit_is_refused_and_adds_nothing(tmp_path, write, message):
    with (tmp_path / "large.jsonl").open("wb") as file:
        write(file)
    refusal = ending("decisions", "--store", tmp_path / "store", "--import", file.name, status=2).exception
    assert message in str(refusal) and not (tmp_path / "store-decisions").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_is_read_as_a_shell_or_an_editor_saves_it(tmp_path, encoding):
    decisions = [entry(1, tag="Łódź"), entry(2, path="a\u2028.jpg")]
    text = "\ufeff" * (encoding == "utf-16-be") + as_lines(decisions).decode().replace("\n", "\r\n")
    (file := tmp_path / "saved.jsonl").write_bytes(text.encode(encoding))
    assert parse_lines(file.read_bytes(), Location(str(file))) == (decisions, "")
    file.write_bytes(text.encode(encoding)[:-15])
    found, torn = parse_lines(file.read_bytes(), Location(str(file)))
    assert found == decisions[:1] and "line 2 is cut off" in torn


def test_a_line_leaves_out_the_fields_that_have_their_defaults():
    assert list(json.loads(as_lines([entry(1)]))) == ["id", "time", "action", "content", "path", "tag"]


@pytest.mark.parametrize("seed", range(20))
def test_a_tags_name_follows_the_renames_that_stand(seed):
    draw, log, not_undone = random.Random(seed), [], []
    for number in range(25):
        if not_undone and draw.random() < 0.3:
            undone = not_undone.pop(draw.randrange(len(not_undone)))
            log.append(rename(number, undone.to, undone.tag, undoes=undone.id))
        else:
            log.append(rename(number, *draw.sample("abcde", 2)))
            not_undone.append(log[-1])
    log_state = LogState(log)
    for first in range(len(log)):
        later = log[first:]
        pairs = [(one, undo) for one in later for undo in later if undo.undoes == one.id]
        for tag in "abcde":
            name = tag
            for change in later:
                if change.tag == name and not any(change in pair for pair in pairs):
                    name = change.to
            assert log_state.name_now(tag, START + timedelta(seconds=first - 0.5)) == name


def test_the_decisions_of_edited_images_come_together_in_their_order():
    a, b, c = (letter * 64 for letter in "abc")
    log = [entry(number, content=content) for number, content in enumerate((b, a, c, b, a))]
    log += [entry(5, action="follow", was=a, content=b), entry(6, action="follow", was=b, content=c)]
    [lineage] = LogState(log).lineages()
    assert (lineage.entries, lineage.sha256s, lineage.sha256) == (log, {a, b, c}, c)
