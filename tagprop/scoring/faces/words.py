"""What a tag's words say of whether it names a person."""

from collections.abc import Sequence

from tagprop.features.facts.common_words import is_common
from tagprop.sources.xmp.other_fields import PEOPLE_TAGS
from tagprop.store.catalog.facts import folded

# In one owner's album, each of these ordinary words means one person.
_RELATIVES = {
    "me",
    "mum",
    "mom",
    "mummy",
    "mommy",
    "mama",
    "dad",
    "daddy",
    "papa",
    "granny",
    "grandma",
    "grandpa",
}
_RELATIVES |= {"grandad", "granddad", "nana", "gran", "aunt", "auntie", "uncle"}


def is_said_to_be_a_person(tag: str, parents: Sequence[str]) -> bool:
    """Whether a tag lies in a branch of people, or begins with a word for a relative.

    >>> is_said_to_be_a_person("Aunt Rose", []), is_said_to_be_a_person("Rose", ["Flowers"])
    (True, False)
    """
    name, *levels = folded([tag, *parents]).to_pylist()
    return name.partition(" ")[0] in _RELATIVES or not set(levels).isdisjoint(PEOPLE_TAGS)


def is_ordinary_word(tag: str) -> bool:
    """Whether a tag could be a word for a thing. So can many first names, such as Rose and Mark."""
    [name] = folded([tag.rpartition("|")[2]]).to_pylist()
    return name.partition(" ")[0] not in _RELATIVES and is_common(name)
