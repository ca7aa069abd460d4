"""The joins beside plain Python."""

import os
import signal
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagprop.catalog import engine as engines
from tagprop.catalog.file_tables import changed_files, table_of
from tagprop.catalog.matching import match_paths
from tagprop.errors import RunError
from tagprop.sources.tables.matching import loose_forms, written_forms
from tagprop.store.catalog.files import File

NAMES = ["a.jpg", "A.jpg", "a.png", "b/é.jpg", "b/e\u0301.jpg", "it's \\x.jpg", os.fsdecode(b"\xff.jpg")]
WRITTEN = [
    *NAMES[:-1],
    "\\xff.jpg",
    "a",
    "A.PNG",
    "./a.png",
    "b\\é.jpg",
    "B/É.JPG",
    "/photos/a.jpg",
    "b/é",
    "none",
]
FILES = st.dictionaries(
    st.sampled_from(NAMES),
    st.tuples(
        st.sampled_from("xyz"), st.sampled_from(["", "", "bad"]), st.lists(st.sampled_from("st"), max_size=2)
    ),
)


def match_by_a_loop(text, paths):
    if text in paths:
        return text
    for position, form in enumerate(written_forms(text, ["/photos/"])):
        if len(found := [path for path in paths if loose_forms(path)[position] == form]) == 1:
            return found[0]
    return None


@given(st.sets(st.sampled_from(NAMES), min_size=1))
def test_paths_are_matched_as_by_a_loop(paths):
    with engines.temporary_engine() as engine:
        engine.put_paths("existing", paths)
        engine.put_texts("written", "written", WRITTEN)
        match_paths(engine, "written", "existing", "/photos")
        found = {text: path and os.fsdecode(path) for text, path in engine.rows("FROM matched")}
    assert found == {text: match_by_a_loop(text, paths) for text in WRITTEN}


@given(FILES, FILES)
def test_changes_are_counted_as_by_a_loop(earlier, current):
    with engines.temporary_engine() as engine:
        for name, files in (("earlier", earlier), ("files", current)):
            rows = [
                File(path, 0, "", sha256, problem, tags=tags)
                for path, (sha256, problem, tags) in files.items()
            ]
            engine.put_table(name, table_of(rows))
        found = changed_files(engine, "earlier")
    before, after = (
        {path: file for path, file in files.items() if not file[1]} for files in (earlier, current)
    )
    gone, new = (
        [one[path][0] for path in one if path not in other]
        for one, other in ((before, after), (after, before))
    )
    moved, stayed = (
        len(set(gone) & set(new)),
        [(before[path], after[path]) for path in before if path in after],
    )
    assert found == {
        "added": len(new) - moved,
        "changed": sum(old[0] != now[0] for old, now in stayed),
        "moved": moved,
        "deleted": len(gone) - moved,
        "retagged": sum(set(old[2]) != set(now[2]) for old, now in stayed),
    }


def test_a_table_past_the_budget_spills_and_a_folder_that_fails_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(engines.sql, "MAX_MEGABYTES", 60)
    query = "SELECT repeat(md5(range::VARCHAR), 8) AS content FROM range(400_000)"
    with closing(engines.Engine(tmp_path)) as engine:
        engine.make("long", query)
        assert engine.count("long") == 400_000 and any((tmp_path / "spilled").iterdir())
    (tmp_path / "file").touch()
    with (
        pytest.raises(RunError, match="DASK_TEMPORARY_DIRECTORY"),
        closing(engines.Engine(tmp_path / "file")) as engine,
    ):
        engine.make("long", query)


def test_a_statement_that_cannot_spill_gets_more_memory_once(tmp_path, monkeypatch):
    monkeypatch.setattr(engines.sql, "MAX_MEGABYTES", 20)
    query = "SELECT len(list(range)) FROM range({})"
    with closing(engines.Engine(tmp_path)) as engine:
        budget = engine.value("SELECT current_setting('memory_limit')")
        assert engine.value(query.format(1_000_000)) == 1_000_000
        assert engine.value("SELECT current_setting('memory_limit')") == budget
    monkeypatch.setattr(engines, "MAX_BUDGETS", 1)
    with pytest.raises(RunError, match="Out of Memory"), closing(engines.Engine(tmp_path)) as engine:
        engine.value(query.format(1_000_000))


def test_ctrl_c_in_a_statement_stays_an_interrupt():
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt), engines.temporary_engine() as engine:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                while True:
                    engine.make("hashes", "SELECT md5(range::VARCHAR) FROM range(1_000_000)")
    finally:
        signal.signal(signal.SIGALRM, usual)
