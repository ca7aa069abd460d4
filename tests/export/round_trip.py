"""A rated, captioned and tagged photo with our sidecar, for a real photo tool to open."""

from helpers import Collection, exiftool, in_process, sidecar, tags_in
from tagprop.synthetic import draw_scene

NAME, OWN = "019.jpg", ["Places|Bay", "holiday", "mistake"]
METADATA = ["-XMP:Rating=4", "-XMP:Label=Red", "-XMP-digiKam:ColorLabel=1", "-XMP-digiKam:PickLabel=3"]
METADATA += [
    "-IPTC:Caption-Abstract=At anchor",
    "-IPTC:By-line=Ann",
    "-IPTC:CopyrightNotice=Ours",
    "-XMP:Title=The bay",
]
METADATA += [
    "-RegionInfo={AppliedToDimensions={W=192,H=128,Unit=pixel},"
    "RegionList=[{Name=Bo,Type=Face,Area={X=0.5,Y=0.5,W=0.2,H=0.2,Unit=normalized}}]}"
]
WITH_COMMA = "Curie, Marie"


def exported_photo(folder, client, tool):
    """Gives the collection, and the photo's proposals as paths below our branch."""
    collection = Collection(folder, client)
    for seed in range(30):
        image, tags = draw_scene(seed)
        image.save(collection.images / f"{seed:03}.jpg", xmp=sidecar(dc=[*tags, WITH_COMMA]))
    flat = [f"-XMP:Subject={keyword.split('|')[-1]}" for keyword in OWN]
    tree = [f"-XMP:HierarchicalSubject={keyword}" for keyword in OWN]
    exiftool("-overwrite_original", *METADATA, *flat, *tree, collection.images / NAME)
    collection.run(tags=None)
    in_process(
        "export",
        "--store",
        collection.store,
        "--format",
        "xmp",
        "--for",
        tool,
        "--include-tagged",
        "--top",
        "all",
        "--min-precision",
        0,
    )
    assert tags_in(collection.images)[NAME] == ["Bay", "Bo", "holiday", "mistake"]
    rows = collection.stored.proposals("all", include_tagged=True).to_pylist()
    proposed = {row["tag"] for row in rows if row["path"] == NAME}
    assert WITH_COMMA in proposed
    return collection, proposed
