"""Reading sidecars that earlier releases of TagProp wrote. Nothing here applies to one written today."""

from tagprop.sources.names.hierarchy import path_key
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp import records
from tagprop.sources.xmp.packets import FLAT, LIGHTROOM, Packet
from tagprop.sources.xmp.records import BRANCH, SEPARATORS, Record, is_proposal


def comma_fragments(packet: Packet) -> list[str]:
    """The stray keywords that darktable made by splitting proposals at commas, which 0.1.0 did not escape."""
    with_commas = [name.split(",") for name in packet.items(Record.PROPOSED) if "," in name]
    texts = packet.items(LIGHTROOM) if with_commas else []
    cut_leaves = {text.rpartition("|")[2].strip() for text in texts if is_proposal(text)}
    rests = {part.strip() for first, *others in with_commas if first.strip() in cut_leaves for part in others}
    return [text for text in texts if text.partition("|")[0].strip() in rests]


def exported_keywords(packet: Packet) -> list[tuple[str, ...]]:
    """Infer what a release before 0.3.0 exported. It recorded only the names of the proposals' levels."""
    present = {
        path_key([text]): tuple(text.split(separator))
        for field, separator in reversed(SEPARATORS.items())
        for text in filter(is_proposal, packet.items(field))
    }
    names = packet.items(Record.PROPOSED) if present else []
    in_use = {level for key in present for level in key.split("|")} | {*map(tag_key, packet.items(FLAT))}
    gone = [(BRANCH, name) for name in names if not in_use.issuperset(path_key([name]).split("|"))]
    # A name with a comma is missing because darktable cut it, and not because the owner deleted it.
    proposals = [keyword for keyword in (*present.values(), *gone) if "," not in keyword[-1]]
    return [*proposals, *map(tuple, records.read(packet, Record.ACCEPTED))]
