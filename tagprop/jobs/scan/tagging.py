"""Giving each scanned file its tags and its facts: from the table `untagged` to `files`."""

import json
from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import load_files
from tagprop.catalog.positions import lend_positions
from tagprop.cluster.mapping import Cluster
from tagprop.jobs.rounds import map_in_rounds
from tagprop.jobs.scan import listing
from tagprop.jobs.scan.batch_tags import BATCH_SCHEMA, BatchReader, TagSummary
from tagprop.settings import Settings
from tagprop.sources.names.hierarchy import Hierarchy
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.sources.tags.word_list import ListedWord
from tagprop.store.catalog.catalog import Catalog


def has_same_keyword_rules(settings: Settings, catalog: Catalog | None) -> bool:
    """Whether a catalog's remembered keywords were read by the rules that the settings give now."""
    return not catalog or catalog.summary.keyword_rules == rules_of(settings).key


def tag_files(
    cluster: Cluster, engine: Engine, reader: BatchReader, words: list[ListedWord], previous: Catalog | None
) -> tuple[Thesaurus, TagSummary]:
    """Make the table `files`. The engine has `listed`, `untagged` and `from_table`."""
    earlier, summary = load_files(engine, previous), TagSummary()
    engine.put("from_batches", BATCH_SCHEMA)
    if reader.sources or reader.settings.images:  # Images need their facts even where a table has their tags.
        _make_batches(engine, earlier, has_same_keyword_rules(reader.settings, previous))
        batches = (batch for _, batch in engine.groups("FROM batches ORDER BY batch, path", ["batch"]))
        n_batches = engine.value("SELECT count(DISTINCT batch) FROM batches")
        for files, batch_summary in map_in_rounds(cluster, "scan-tags", reader, batches, n_batches):
            engine.append("from_batches", files)
            summary.add(batch_summary)
        engine.drop("batches")

    known_tags = {*(previous.vocabulary if previous else ()), *summary.tags}
    known_tags.update(tag for (tag,) in engine.rows("SELECT DISTINCT unnest(tags) FROM from_table"))
    keywords = Counter(word.keyword for word in words)
    for keyword in sorted(summary.first_use, key=summary.first_use.__getitem__):
        keywords[keyword] += summary.keywords[keyword]
    hierarchy = Hierarchy(keywords, known_tags)
    engine.put(
        "named", BATCH_SCHEMA, map(partial(_name_keywords, hierarchy), engine.batches("FROM from_batches"))
    )
    # A file is `in_doubt` if a sidecar could not be read. It then keeps the tags of the last run.
    engine.make(
        "files",
        f"""SELECT path, size, stamp, content, problem, coalesce(header, embedded) AS embedded,
            coalesce(sidecars, '') AS sidecars,
            coalesce(last_tags, coalesce(from_table.tags, []) || coalesce(named.tags, [])) AS tags,
            coalesce(from_table.test, false) AS test, -1 AS id,
            CASE WHEN taken IS NOT NULL OR problem = ''
                THEN coalesce(nullif(named.date, ''), from_table.facts ->> 'taken', named.date, taken)
            END AS taken,
            coalesce(last_partial, named.partial, []) AS partial,
            coalesce(last_answered, answered, false) AS answered, coalesce(edits, '') AS edits,
            {_overruled("coalesce(named.facts, last_facts, '')", "from_table.facts")} AS facts, shown
        FROM untagged LEFT JOIN from_table USING (path) LEFT JOIN named USING (path) LEFT JOIN (
            SELECT path, tags AS last_tags, partial AS last_partial, answered AS last_answered
            FROM {earlier} SEMI JOIN (FROM named WHERE in_doubt) USING (path)
        ) USING (path) LEFT JOIN (
            SELECT path, json_merge_patch(facts, '{{"borrowed_position": null}}')::VARCHAR AS last_facts
            FROM {earlier} SEMI JOIN (FROM named WHERE facts IS NULL) USING (path) WHERE facts != ''
        ) USING (path)""",
    )
    engine.drop("untagged", "from_batches", "named")
    lend_positions(engine)
    return Thesaurus.of(hierarchy, words, known_tags.union(map(hierarchy.tag_of, keywords))), summary


def _overruled(facts: str, others: str) -> str:
    """SQL for some facts, which may be empty, with those in `others` laid over them, which may be null."""
    return f"""CASE WHEN {others} IS NULL THEN {facts}
        ELSE json_merge_patch(coalesce(nullif({facts}, ''), '{{}}'), {others})::VARCHAR END"""


def _make_batches(engine: Engine, earlier: str, has_same_rules: bool) -> None:
    """Make the table `batches`: the listing, with what the last run remembers of each file's keywords."""
    # A photo that has moved keeps what was remembered under its old path.
    engine.make(
        "moved",
        f"""SELECT path, sidecars, gone.embedded, edits
        FROM (FROM untagged ANTI JOIN {earlier} USING (path)) JOIN (
            SELECT content, arg_min(COLUMNS(['sidecars', 'embedded', 'edits']), path)
            FROM {earlier} ANTI JOIN untagged USING (path) GROUP BY content
        ) gone USING (content)""",
    )
    # The files of a folder that is away are not listed, so they get batches of their own.
    engine.make(
        "batches",
        f"""SELECT path, kind, listed.size, listed.stamp, note, untagged.embedded, edits AS last_edits,
            content IS NOT NULL AS is_scanned, taken IS NULL AND problem = '' AS needs_header,
            if($1, sidecars, NULL) AS sidecars, if($1, remembered.embedded, NULL) AS last_embedded,
            coalesce(batch, -1 - row_number() OVER () // {listing.FILES_PER_BATCH}) AS batch
        FROM listed FULL JOIN untagged USING (path) LEFT JOIN (
            SELECT path, sidecars, embedded, edits FROM {earlier} UNION ALL FROM moved
        ) remembered USING (path)""",
        has_same_rules,
    )
    engine.drop("moved")


def _name_keywords(hierarchy: Hierarchy, table: pa.Table) -> pa.Table:
    """Replace each keyword's JSON by its tag. A task cannot, as the tag depends on all other keywords."""
    for column in ("tags", "partial"):
        lists = table[column].combine_chunks()
        encoded = pc.dictionary_encode(lists.values)
        entries = map(json.loads, encoded.dictionary.to_pylist())
        names = [entry if isinstance(entry, str) else hierarchy.tag_of(entry) for entry in entries]
        named = pa.ListArray.from_arrays(lists.offsets, pa.array(names, pa.string()).take(encoded.indices))
        table = table.set_column(table.schema.get_field_index(column), column, named)
    return table
