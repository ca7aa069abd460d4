"""The table `facts`: when, where and how each image was taken, and what has been written of it."""

import pyarrow as pa
import pyarrow.compute as pc

# Each file has its facts as one JSON object. These are its members, with their types in SQL.
_MEMBERS = """{
    "position": "DOUBLE[]", "borrowed_position": "DOUBLE[]", "camera": "VARCHAR", "lens": "VARCHAR",
    "exposure_time": "DOUBLE", "aperture": "DOUBLE", "iso": "DOUBLE", "focal_length": "DOUBLE",
    "flash": "BOOLEAN", "size": "VARCHAR", "title": "VARCHAR", "caption": "VARCHAR", "location": "VARCHAR",
    "columns": "MAP(VARCHAR, VARCHAR)"
}"""
# A fact that is missing is null.
FACTS_SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "taken": pa.string(),
        "day": pa.date32(),
        "folder": pa.string(),
        "file_name": pa.string(),  # Without its suffix, and null if it has no letter.
        "latitude": pa.float64(),  # It may be that of a photo taken minutes from this one.
        "longitude": pa.float64(),
        "camera": pa.string(),
        "lens": pa.string(),
        "exposure_time": pa.float64(),  # In seconds.
        "aperture": pa.float64(),
        "iso": pa.float64(),
        "focal_length": pa.float64(),  # In millimetres.
        "flash": pa.bool_(),
        "size": pa.string(),  # In pixels, with the longer side first, as in `4000x3000`.
        "caption": pa.string(),  # With the title, and with any names of places that the metadata has.
        "columns": pa.map_(pa.string(), pa.string()),  # The tag table's further columns.
        "words": pa.string(),  # The file's name, the caption and those columns, `folded`, for searches.
    }
)
# From the tables `labelled`, of images, and `found`, of their files. Where an image's files disagree, the
# earliest date counts, and otherwise the file that says most, as one with a sidecar does.
FACTS_QUERY = rf"""
    SELECT id, taken, try_strptime(taken[:10], '%Y-%m-%d')::DATE, regexp_replace(path, '/?[^/]+$', ''),
        if(regexp_matches(stem, '\pL'), stem, NULL) AS file_name,
        coalesce(f.position, f.borrowed_position)[1], coalesce(f.position, f.borrowed_position)[2],
        f.camera, f.lens,
        f.exposure_time, f.aperture, f.iso, f.focal_length, f.flash, f.size,
        nullif(concat_ws('. ', f.title, f.caption, f.location), '') AS caption, f.columns,
        nullif(concat_ws(' ', file_name, caption, list_aggregate(map_values(f.columns), 'string_agg')), '')
    FROM (SELECT id, path, parse_filename(path, true, 'forward_slash') AS stem FROM labelled) JOIN (
        SELECT id, min(nullif(taken, '')) AS taken,
            from_json(arg_min(nullif(facts, ''), (-length(facts), path)), '{_MEMBERS}') AS f
        FROM found GROUP BY id
    ) USING (id) ORDER BY id
"""


def as_facts(result: pa.Table) -> pa.Table:
    """Finish the result of FACTS_QUERY."""
    table = result.set_column(result.num_columns - 1, "words", folded(result.columns[-1]))
    return table.rename_columns(FACTS_SCHEMA.names).cast(FACTS_SCHEMA)


def distinct_words(facts: pa.Table) -> str:
    """Each word of the column `words` once, with a space on either side.

    >>> distinct_words(pa.table({"words": ["img 12", None, "img 13"]}))
    ' img 12 13 '
    """
    words = pc.unique(pc.list_flatten(pc.split_pattern(facts["words"], " ")))
    return f" {' '.join(words.to_pylist())} "


def folded(texts: pa.Array | pa.ChunkedArray | list[str]) -> pa.Array | pa.ChunkedArray:
    """Reduce texts to their words, in lower case and without accents, so that spellings compare as equal.

    >>> folded(["  München, St.-Anna-Straße"]).to_pylist()
    ['munchen st anna strasse']
    """
    texts = pa.array(texts, pa.string()) if isinstance(texts, list) else texts
    letters = pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(texts, "NFKD")), "ß", "ss")
    without_accents = pc.replace_substring_regex(letters, "[\u0300-\u036f]", "")
    return pc.utf8_trim(pc.replace_substring_regex(without_accents, r"[^\pL\pM\pN]+", " "), " ")
