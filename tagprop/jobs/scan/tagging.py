"""Giving each scanned file its tags: from the table `untagged` to `files`."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagprop.catalog.bulk import collector_paused
from tagprop.catalog.engine import Engine
from tagprop.catalog.matching import match_paths, match_rest_by_ends
from tagprop.jobs.context import Context
from tagprop.jobs.scan import listing
from tagprop.jobs.scan.reviewing import record_rejections
from tagprop.jobs.scan.shares import TAGGED, Tagged, tag_share
from tagprop.sources.names.hierarchy import Hierarchy
from tagprop.sources.names.tag_limits import MAX_TAGS_AN_IMAGE
from tagprop.sources.tags.protocol import Findings, TagSource
from tagprop.sources.tags.table import Table, check_matches, note_on_ends, table_of, too_many_tags
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.sources.tags.word_list import ListedWord
from tagprop.sources.xmp.rejections import ExportedKeyword

_SHARES_A_THREAD, _ROWS_A_PASS = 8, 65_536
_TABLE = pa.schema(
    {"written": pa.string(), "tags": pa.list_(pa.string()), "test": pa.bool_(), "line": pa.int64()}
)


@collector_paused()
def load_table(context: Context, engine: Engine) -> list[str]:
    """Make `from_table`, which has the tag table's rows by the path that they match. Gives any notes."""
    settings = context.settings
    engine.put("written", _TABLE)
    if not Table().is_used(settings):
        engine.make("from_table", "SELECT encode(written) AS path, tags, test FROM written")
        return []
    (rows, notes), n_rows = table_of(settings), 0
    while batch := _as_table(islice(rows, _ROWS_A_PASS), n_rows):
        engine.append("written", batch)
        n_rows += len(batch)
    photos = f"SELECT path FROM listed WHERE kind NOT IN ('{listing.SIDECAR}', '{listing.FAILURE}')"
    existing = f"({photos} UNION ALL SELECT path FROM unlisted)"
    match_paths(engine, "written", existing, settings.images)
    match_rest_by_ends(engine, existing, settings.images)
    for written, path in engine.rows("SELECT text, found FROM by_ends ORDER BY text LIMIT 1"):
        notes.append(note_on_ends(engine.count("by_ends"), written, os.fsdecode(path)))
    unmatched = "SELECT written FROM matched WHERE path IS NULL GROUP BY written ORDER BY min(line)"
    if described := engine.some_of(unmatched):
        example = engine.value("SELECT arg_min(shown, path) FROM listed WHERE kind = ?", listing.IMAGE)
        has_matches = bool(engine.count("matched WHERE path IS NOT NULL"))
        notes.append(check_matches(has_matches, engine.value(f"{unmatched} LIMIT 1"), example, described))
    engine.make(
        "matched",
        f"""SELECT coalesce(note, path) AS path, tags, test, line FROM matched
        LEFT JOIN (SELECT path, note FROM listed WHERE kind = '{listing.COMPANION}') USING (path)
        WHERE path IS NOT NULL""",
    )
    engine.make("repeated", "SELECT path FROM matched GROUP BY path HAVING count(*) > 1")
    engine.make(
        "from_table",
        """SELECT path, tags, test FROM matched ANTI JOIN repeated USING (path) UNION ALL
        SELECT path, flatten(list(tags ORDER BY line)), bool_or(test)
        FROM matched SEMI JOIN repeated USING (path) GROUP BY path""",
    )
    engine.drop("written", "matched")
    crowded = f"SELECT path FROM from_table WHERE len(tags) > {MAX_TAGS_AN_IMAGE} AND list_unique(tags) > ?"
    for (path,) in engine.rows(f"{crowded} ORDER BY path LIMIT 1", MAX_TAGS_AN_IMAGE):
        raise too_many_tags(settings, os.fsdecode(path))
    return notes


def _as_table(rows: Iterable[tuple[str, Sequence[str], bool]], first_line: int) -> pa.Table:
    """A path has one row here, however many it had: the engine cannot spill what it joins into lists."""
    by_path: dict[str, Collection[str]] = {}
    repeated: dict[str, dict[str, None]] = {}
    tested = set()
    for path, tags, test in rows:
        if path not in by_path:
            by_path[path] = tags
        else:
            if path not in repeated:
                by_path[path] = repeated[path] = dict.fromkeys(by_path[path])
            repeated[path].update(dict.fromkeys(tags))
        if test:
            tested.add(path)
    paths, all_tags = list(by_path), list(chain.from_iterable(by_path.values()))
    offsets, tests = [0, *accumulate(map(len, by_path.values()))], list(map(tested.__contains__, paths))
    lists = pa.ListArray.from_arrays(offsets, pa.array(all_tags, pa.string()))
    return pa.table([paths, lists, tests, first_line + np.arange(len(paths))], schema=_TABLE)


def tag_files(
    context: Context, engine: Engine, sources: list[TagSource], words: list[ListedWord], earlier: str
) -> tuple[list[str], Thesaurus, bool]:
    """Gives the sources' notes, what is known of the tags themselves, and whether a sidecar was away."""
    catalog, totals = context.previous_catalog(), _Totals()
    engine.put("from_shares", TAGGED)
    by_share = [source for source in sources if not isinstance(source, Table)]
    if by_share or context.settings.images:  # Images need their dates even where a table has their tags.
        for tagged in _tag_shares(context, engine, by_share, earlier):
            engine.append("from_shares", tagged.files)
            totals.add(tagged)
    record_rejections(context, totals.rejected)
    in_use = {*(catalog.vocabulary if catalog else ()), *totals.tags}
    in_use.update(tag for (tag,) in engine.rows("SELECT DISTINCT unnest(tags) FROM from_table"))
    keywords = Counter(word.keyword for word in words)
    keywords.update(
        {keyword: totals.keywords[keyword] for keyword in sorted(totals.first, key=totals.first.__getitem__)}
    )
    hierarchy = Hierarchy(keywords, in_use)
    engine.put("named", TAGGED, map(partial(_named, hierarchy), engine.batches("FROM from_shares")))
    engine.make(
        "files",
        f"""SELECT path, size, stamp, content, problem, embedded, coalesce(sidecars, '') AS sidecars,
            coalesce(last_tags, coalesce(from_table.tags, []) || coalesce(named.tags, [])) AS tags,
            coalesce(from_table.test, false) OR coalesce(named.test, false) AS test, -1 AS id,
            CASE WHEN taken IS NOT NULL THEN coalesce(named.date, taken) END AS taken,
            coalesce(last_partial, named.partial, []) AS partial,
            coalesce(last_answered, answered, false) AS answered, coalesce(edits, '') AS edits, shown
        FROM untagged LEFT JOIN from_table USING (path) LEFT JOIN named USING (path) LEFT JOIN (
            SELECT path, tags AS last_tags, partial AS last_partial, answered AS last_answered
            FROM {earlier} SEMI JOIN (FROM named WHERE in_doubt) USING (path)
        ) USING (path)""",
    )
    engine.drop("untagged", "from_table", "from_shares", "named")
    thesaurus = Thesaurus.of(hierarchy, words, in_use.union(map(hierarchy.tag_of, keywords)))
    return totals.remarks.all_notes(), thesaurus, totals.has_unread


@dataclass
class _Totals:
    remarks: Findings = field(default_factory=Findings)
    tags: set[str] = field(default_factory=set)
    keywords: Counter[tuple[str, ...]] = field(default_factory=Counter)
    # Of equally common spellings the first counts, however the files were shared out.
    first: dict[tuple[str, ...], tuple[str, int]] = field(default_factory=dict)
    rejected: dict[str, list[ExportedKeyword]] = field(default_factory=dict)
    has_unread: bool = False

    def add(self, tagged: Tagged) -> None:
        self.has_unread |= tagged.has_unread
        self.remarks.add_remarks(tagged.remarks)
        self.tags |= tagged.tags
        self.rejected |= tagged.rejected
        self.keywords.update(tagged.keywords)
        self.first |= {key: min(place, self.first.get(key, place)) for key, place in tagged.first.items()}


def _tag_shares(
    context: Context, engine: Engine, sources: Sequence[TagSource], earlier: str
) -> Iterator[Tagged]:
    """A file whose folder is away is in no share of the listing, so those get shares of their own."""
    # A photo that has moved keeps what the scans have seen of its keywords.
    engine.make(
        "moved",
        f"""SELECT path, sidecars, gone.embedded, edits
        FROM (FROM untagged ANTI JOIN {earlier} USING (path)) JOIN (
            SELECT content, arg_min(COLUMNS(['sidecars', 'embedded', 'edits']), path)
            FROM {earlier} ANTI JOIN untagged USING (path) GROUP BY content
        ) gone USING (content)""",
    )
    engine.make(
        "shares",
        f"""SELECT path, kind, listed.size, listed.stamp, note, untagged.embedded, edits AS last_edits,
            if($1, sidecars, NULL) AS sidecars, if($1, remembered.embedded, NULL) AS last_embedded,
            coalesce(share, -1 - row_number() OVER () // {listing.FILES_A_SHARE}) AS share
        FROM listed FULL JOIN untagged USING (path) LEFT JOIN (
            SELECT path, sidecars, embedded, edits FROM {earlier} UNION ALL FROM moved
        ) remembered USING (path)""",
        context.has_same_keyword_rules(),
    )
    engine.drop("moved")
    cluster, waiting = context.cluster, list[pa.Table]()
    task = partial(tag_share, sources, context.settings)
    n_shares, n_done = engine.value("SELECT count(DISTINCT share) FROM shares"), 0
    for _, share in engine.groups("FROM shares ORDER BY share, path", ["share"]):
        waiting.append(share)
        if len(waiting) in (_SHARES_A_THREAD * cluster.threads, n_shares - n_done):
            yield from cluster.counting_from(n_done, n_shares).map("scan-tags", task, waiting)
            n_done, waiting = n_done + len(waiting), []
    engine.drop("shares")


def _named(hierarchy: Hierarchy, table: pa.Table) -> pa.Table:
    """A keyword's name follows from all the others, so the shares gave each as its path, in JSON."""
    for column in ("tags", "partial"):
        lists = table[column].combine_chunks()
        encoded = pc.dictionary_encode(lists.values)
        entries = map(json.loads, encoded.dictionary.to_pylist())
        names = [entry if isinstance(entry, str) else hierarchy.tag_of(entry) for entry in entries]
        named = pa.ListArray.from_arrays(lists.offsets, pa.array(names, pa.string()).take(encoded.indices))
        table = table.set_column(table.schema.get_field_index(column), column, named)
    return table
