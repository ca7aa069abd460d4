"""Lending a position to each photo that has none, from one that was taken minutes before or after it."""

from tagprop.catalog.engine import Engine

MAX_MINUTES = 15
# A camera whose clock was never set counts from a 1 January, so a time on that day links no two photos.
_TIMED = """
    SELECT path, test, taken::TIMESTAMP AS time, nullif(facts, '') -> 'position' AS position FROM files
    WHERE problem = '' AND length(taken) > 10 AND taken[6:10] != '01-01'
"""


def lend_positions(engine: Engine) -> None:
    """Add `borrowed_position` to the facts of the table `files`, by two sorted joins. No test image lends."""
    if not engine.rows("""FROM files WHERE contains(facts, '"position"') LIMIT 1"""):
        return
    engine.make("timed", _TIMED)
    engine.make(
        "lenders",
        """SELECT time, min(position) AS position FROM timed
        WHERE position IS NOT NULL AND NOT test GROUP BY time""",
    )
    engine.make(
        "borrowed",
        f"""SELECT path, if(to_later IS NULL OR to_earlier <= to_later, earlier, later) AS position FROM (
            SELECT path, earlier.position AS earlier, timed.time - earlier.time AS to_earlier,
                later.position AS later, later.time - timed.time AS to_later
            FROM timed ASOF LEFT JOIN lenders earlier ON earlier.time <= timed.time
            ASOF LEFT JOIN lenders later ON later.time >= timed.time WHERE timed.position IS NULL
        ) WHERE least(to_earlier, to_later) <= INTERVAL {MAX_MINUTES} MINUTE""",
    )
    engine.run("""
        UPDATE files SET facts = json_merge_patch(
            coalesce(nullif(facts, ''), '{}'), json_object('borrowed_position', position)
        ) FROM borrowed WHERE files.path = borrowed.path
    """)
    engine.drop("timed", "lenders", "borrowed")
