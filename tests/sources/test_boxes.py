"""The owner's boxes, from photo tools' regions and from labelling tools, and the faces that we write."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

import tagprop
from helpers import exiftool
from tagprop.sources.metadata.facts import regions_in
from tagprop.sources.tables.tag_tables import read_table
from tagprop.sources.xmp import regions
from tagprop.sources.xmp.keywords import read_keywords
from tagprop.sources.xmp.packets import Packet
from tagprop.store.artifacts.examples import Boxes
from tagprop.store.files.locations import Location

BOX = [0.1, 0.2, 0.4, 0.7]  # In an image of 200 × 100 pixels.
MWG = (
    "-XMP-mwg-rs:RegionInfo={RegionList=[{Name=%s,Type=%s,Area={X=0.25,Y=0.45,W=0.3,H=0.5,Unit=normalized}}]}"
)
IN_XMP = {
    "mwg": MWG % ("Ann", "Face"),
    "windows": "-XMP-MP:RegionInfoMP={Regions=[{PersonDisplayName=Ann,Rectangle=0.1|, 0.2|, 0.3|, 0.5}]}",
    "iptc": "-XMP-iptcExt:ImageRegion=[{Name=Ann,RegionBoundary={RbShape=rectangle,RbUnit=relative,"
    "RbX=0.1,RbY=0.2,RbW=0.3,RbH=0.5}}]",
}
IN_TABLES = {
    "coco.json": {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 7, "name": "cat"}],
        "annotations": [
            {"image_id": 1, "category_id": 7, "bbox": bbox}
            for bbox in ([0, 0, 5, 5], [20, 20, 60, 50], [], None)
        ],
    },
    "datumaro.json": {
        "categories": {"label": {"labels": [{"name": "cat"}]}},
        "items": [
            {
                "id": "a.jpg",
                "image": {"size": [100, 200]},
                "annotations": [{"label_id": 0, "bbox": [20, 20, 60, 50]}],
            }
        ],
    },
    "fiftyone.json": {
        "classes": ["cat"],
        "labels": {"a.jpg": [{"label": 0, "bounding_box": [0.1, 0.2, 0.3, 0.5]}]},
    },
    "studio.json": [
        {
            "data": {"image": "a.jpg"},
            "annotations": [
                {
                    "result": [
                        {"value": {"x": 10, "y": 20, "width": 30, "height": 50, "rectanglelabels": ["cat"]}}
                    ]
                }
            ],
        }
    ],
    "cvat.xml": '<annotations><image name="a.jpg" width="200" height="100">'
    '<box label="cat" xtl="20" ytl="20" xbr="80" ybr="70"/></image></annotations>',
    "fractions.csv": "path,tag,x0,y0,x1,y1\na.jpg,cat,0.1,0.2,0.4,0.7\n",
    "commas.csv": "Path;Tag;XMin;XMax;YMin;YMax\na.jpg;cat;0,1;0,4;0,2;0,7\n",
    "pixels.csv": "filename,width,height,label,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,20,20,80,70\n",
}


@pytest.mark.parametrize("name", IN_TABLES)
def test_each_labelling_tool_gives_the_same_box(tmp_path, name):
    content = IN_TABLES[name]
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    rows, notes = read_table(Location(str(tmp_path / name)), tagprop.Settings())
    [(path, tags, _, facts)] = rows
    assert (path, list(tags), json.loads(facts), notes) == ("a.jpg", ["cat"], {"boxes": [["cat", *BOX]]}, [])


@pytest.mark.parametrize("sides", ["0.4,0.2,0.1,0.7", "20,20,80,70", ",,,", "nan,0,1,1", "left,0,1,1"])
def test_a_bad_box_does_not_cost_the_tag(tmp_path, sides):
    (tmp_path / "tags.csv").write_text(f"path,tag,x0,y0,x1,y1\na.jpg,cat,{sides}\n")
    [(_, tags, _, facts)] = read_table(Location(str(tmp_path / "tags.csv")), tagprop.Settings()).rows
    assert list(tags) == ["cat"] and not facts


def stored_boxes(collection):
    snapshot = collection.snapshot
    return {
        (snapshot.catalog.vocabulary[tag_id], snapshot.catalog.first_paths([image_id])[0]): pytest.approx(
            box, abs=1e-3
        )
        for tag_id, boxes in snapshot[Boxes].by_tag().items()
        for image_id, box in boxes.items()
    }


def test_regions_from_every_tool_become_upright_boxes_in_the_store(collection):
    for number, argument in enumerate(IN_XMP.values()):
        exiftool("-overwrite_original", argument, "-Subject=Ann", collection.images / f"00{number}.jpg")
    exiftool("-overwrite_original", "-Orientation#=6", collection.images / "003.jpg")
    exiftool(IN_XMP["mwg"], "-o", collection.images / "003.jpg.xmp")
    (collection.images / ".picasa.ini").write_text(
        "[Contacts2]\nab=Ann;;\n[004.jpg]\nfaces=rect64(199933336666b333),ab"
    )
    collection.run(tags=None)
    expected = {("Ann", f"00{number}.jpg"): BOX for number in (0, 1, 2, 4)}
    assert stored_boxes(collection) == expected | {("Ann", "003.jpg"): [0.3, 0.1, 0.8, 0.4]}


def test_a_drawn_box_overrules_the_tables_until_it_is_undone_and_no_test_image_gives_one(collection):
    rows = [
        "path,tag,split,x0,y0,x1,y1",
        *(f"{name},{tags[0]},{split},,,," for name, (tags, split) in collection.rows.items() if tags),
    ]
    rows += [f"00{number}.jpg,cat,{split},0.1,0.2,0.4,0.7" for number, split in ((0, "train"), (7, "test"))]
    (table := collection.folder / "boxes.csv").write_text("\n".join(rows))
    collection.run(tags=table)
    collection.stored.decide([("000.jpg", "cat", "accept", [0.5, 0.5, 1, 1])])
    collection.stored.rename("cat", "tiger")
    assert collection.stored.explain("000.jpg", "tiger")["box"] == [0.5, 0.5, 1, 1]
    collection.run(tags=table)
    assert stored_boxes(collection) == {("tiger", "000.jpg"): [0.5, 0.5, 1, 1]}
    collection.stored.undo()
    collection.stored.undo()
    collection.run(tags=table)
    assert stored_boxes(collection) == {("cat", "000.jpg"): BOX}
    for action, box in (("accept", [0.5, 0.5, 0.2, 1]), ("accept", [0, 0, 80, 60]), ("reject", BOX)):
        with pytest.raises(tagprop.InputError, match="box"):
            collection.stored.decide([("000.jpg", "cat", action, box)])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_turns_as_pillow_turns_its_image(orientation):
    pixels = np.zeros((100, 200), np.uint8)
    pixels[20:70, 20:80] = 255
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    turned = ImageOps.exif_transpose(image)
    assert regions.upright(BOX, orientation) == pytest.approx(np.divide(turned.getbbox(), turned.size * 2))
    assert regions.as_stored(regions.upright(BOX, orientation), orientation) == pytest.approx(BOX)


def test_exiftool_reads_our_face_beside_the_owners(tmp_path):
    exiftool(IN_XMP["mwg"], "-o", path := tmp_path / "a.xmp")
    regions.add_faces(packet := Packet(path.read_bytes()), [("Bo <&>", (0.5, 0.5, 0.7, 0.9))], (200, 100), [])
    path.write_bytes(packet.to_bytes())
    [found] = json.loads(exiftool("-json", "-struct", "-RegionInfo", path))
    area = {"X": 0.6, "Y": 0.7, "W": 0.2, "H": 0.4, "Unit": "normalized"}
    assert found["RegionInfo"]["RegionList"][1:] == [{"Name": "Bo <&>", "Type": "Face", "Area": area}]
    exiftool("-overwrite_original", "-Rating=3", path)  # It writes the whole packet in its own way.
    packet = Packet(path.read_bytes())
    assert read_keywords(packet).owned == [["Ann"]]
    regions.remove_our_faces(packet)
    assert [region.name for region in regions.owners_regions(packet)] == [
        "Ann"
    ] and b"Bo" not in packet.to_bytes()


@given(st.dictionaries(st.text("ab<&é,", min_size=1), st.floats(0, 0.8), max_size=4))
def test_our_faces_are_never_the_owners_and_go_without_a_trace(corners):
    faces = [(name, (corner, corner, corner + 0.2, corner + 0.1)) for name, corner in corners.items()]
    regions.add_faces(packet := Packet(), faces, (), [])
    packet = Packet(packet.to_bytes())
    assert len(packet.structures("mwg-rs:Name")) == len(faces)
    assert not regions_in(packet) and not read_keywords(packet).owned
    assert regions.remove_our_faces(packet) == [] and packet.is_ours_and_empty()


def test_a_face_that_the_owner_moves_is_theirs_and_one_that_they_delete_stays_away():
    faces = [("Ann", (0.1, 0.1, 0.3, 0.3))]
    regions.add_faces(packet := Packet(), faces, (), [])
    moved = Packet(packet.to_bytes().replace(b">0.2000</stArea:x>", b">0.5000</stArea:x>"))
    regions.add_faces(moved, faces, (), regions.remove_our_faces(moved))
    assert regions_in(moved) == {"regions": [["Ann", 0.4, 0.1, 0.6, 0.3]]}
    packet.clear("mwg-rs:Regions")
    for _ in range(2):
        regions.add_faces(packet, faces, (), regions.remove_our_faces(packet))
    assert not packet.has("mwg-rs:Regions")
