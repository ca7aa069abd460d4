"""What differs between two catalogs. Only the partitions that they do not share are read."""

from tagprop.compiled import Ids
from tagprop.store.catalog.catalog import FACTS_SEEN, LEARNT, Catalog, ids_from
from tagprop.store.catalog.schema import Flag


def added_ids(before: Catalog, after: Catalog, flag: Flag = "all") -> Ids:
    """The images that have a flag now, and did not have it or were not there."""
    condition = "true" if flag == "all" else flag
    query = f"SELECT id FROM images WHERE {condition} EXCEPT SELECT id FROM earlier_images WHERE {condition}"
    return _select(before, after, query)


def changed_examples(before: Catalog, after: Catalog) -> Ids:
    """The images that teach something else than they did. The catalogs have the same vocabulary."""
    earlier = LEARNT.replace("FROM ", "FROM earlier_")
    return _select(
        before, after, f"(({LEARNT}) EXCEPT ({earlier})) UNION ALL (({earlier}) EXCEPT ({LEARNT}))"
    )


def changed_facts(before: Catalog, after: Catalog) -> Ids:
    """The images that are new, or have other facts than they had."""
    earlier = FACTS_SEEN.replace("FROM facts JOIN images", "FROM earlier_facts facts JOIN earlier_images")
    return _select(before, after, f"({FACTS_SEEN}) EXCEPT ({earlier})")


def has_new_test_images(before: Catalog, after: Catalog) -> bool:
    query = "SELECT id FROM images WHERE test EXCEPT SELECT id FROM earlier_images WHERE test LIMIT 1"
    return len(_select(before, after, query)) > 0


def _select(before: Catalog, after: Catalog, query: str) -> Ids:
    return ids_from(
        after.tables.without(before.tables).sql(query, earlier=before.tables.without(after.tables))
    )
