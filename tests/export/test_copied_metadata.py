"""What our sidecar copies from an image must not change what a photo tool shows. ExifTool reads both."""

import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from helpers import Collection, exiftool, in_process, tags_in
from tagprop.sources.metadata.copied_metadata import update_copies, with_owners_edits
from tagprop.sources.metadata.sidecars import embedded_in
from tagprop.sources.xmp.keywords import Rules
from tagprop.sources.xmp.packets import FLAT, Packet
from tagprop.store.files.locations import Location
from tagprop_flows.cli import app

TAKEN = "1985:07:14 12:00:00"
CYRILLIC = ["-charset", "iptc=cyrillic", "-IPTC:Caption-Abstract=Бабушка"]


def image_with(folder, *edits, encoding="utf-8"):
    Image.new("RGB", (20, 20)).save(folder / "a.jpg")
    exiftool("-overwrite_original", *edits, folder / "a.jpg")
    return embedded_in(Location(str(folder / "a.jpg")), Rules(encoding))


def shown(folder, packet):
    (folder / "a.xmp").write_bytes(packet.to_bytes())
    [found] = json.loads(exiftool("-j", "-n", "-XMP:all", folder / "a.xmp"))
    return {
        name: value for name, value in found.items() if name not in ("SourceFile", "XMPToolkit", "Seeded")
    }


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (
            [f"-exif:DateTimeOriginal={TAKEN}", "-xmp:CreateDate=2021:03:02 09:00:00"],
            {"DateTimeOriginal": TAKEN, "CreateDate": "2021:03:02 09:00:00"},
        ),
        (
            [f"-exif:DateTimeOriginal={TAKEN}", "-OffsetTimeOriginal=+02:00", "-xmp:DateCreated=2021:03:02"],
            {"DateTimeOriginal": f"{TAKEN}+02:00", "DateCreated": f"{TAKEN}+02:00"},
        ),
        ([f"-exif:CreateDate={TAKEN}", "-xmp:CreateDate=2021:03:02 09:00:00"], {"CreateDate": TAKEN}),
        ([f"-exif:DateTimeOriginal={TAKEN}"], {}),
        (["-IPTC:DateCreated=1985:07:14", "-IPTC:TimeCreated=12:00:00+00:00"], {"DateCreated": TAKEN}),
        (["-exif:Orientation#=6", "-xmp:Orientation#=1"], {"Orientation": 6}),
        (["-xmp:Orientation#=8"], {"Orientation": 8}),
        (["-exif:Model=New", "-xmp:Model=Old", "-xmp:Make=Only"], {"Make": "Only"}),
        (["-exif:GPSLatitude=50", "-xmp:GPSLatitude=10"], {}),
        (["-xmp:GPSLatitude=10"], {"GPSLatitude": 10}),
        (["-exif:UserComment=At sea"], {"UserComment": "At sea"}),
        (["-exif:UserComment=Бабушка", "-ExifByteOrder=II"], {"UserComment": "Бабушка"}),
        (["-exif:UserComment=Бабушка", "-ExifByteOrder=MM"], {"UserComment": "Бабушка"}),
        (
            ["-exif:UserComment=In Łódź", "-ExifByteOrder=MM", "-ExifUnicodeByteOrder=II"],
            {"UserComment": "In Łódź"},
        ),
        (["-exif:UserComment=    "], {}),
        (CYRILLIC, {}),
        (["-charset", "exif=cyrillic", "-exif:Artist=Бабушка"], {}),
        ([*CYRILLIC, "-exif:ImageDescription=Бабушка"], {"Description": "Бабушка"}),
    ],
)
def test_a_new_sidecar_agrees_with_the_image(tmp_path, edits, expected):
    update_copies(packet := Packet(), image_with(tmp_path, *edits).as_xmp())
    assert shown(tmp_path, packet) == expected


def test_a_garbled_copy_is_taken_out_and_a_named_code_page_is_used(tmp_path):
    update_copies(packet := Packet(), image_with(tmp_path, *CYRILLIC, encoding="windows-1252").as_xmp())
    assert shown(tmp_path, packet) == {"Description": "Áàáóøêà"}
    update_copies(packet, (unknown := image_with(tmp_path, *CYRILLIC)).as_xmp())
    assert shown(tmp_path, packet) == {} and unknown.text_of_unknown_encoding() == ["dc:description"]
    update_copies(packet, image_with(tmp_path, *CYRILLIC, encoding="windows-1251").as_xmp())
    assert shown(tmp_path, packet) == {"Description": "Бабушка"}


def test_no_date_is_added_beside_the_owners_correction(tmp_path):
    update_copies(packet := Packet(), image_with(tmp_path, "-xmp:Rating=3").as_xmp())
    packet.put("photoshop:DateCreated", "", ["1990-01-01"])
    image = image_with(tmp_path, f"-exif:DateTimeOriginal={TAKEN}", "-xmp:CreateDate=2021:03:02 09:00:00")
    update_copies(packet, image.as_xmp())
    update_copies(for_another_tool := Packet(), with_owners_edits(image.as_xmp(), [packet]))
    assert shown(tmp_path, packet) == shown(tmp_path, for_another_tool) == {"DateCreated": "1990:01:01"}


def test_an_export_says_what_it_could_not_copy_and_loses_no_keyword(tmp_path, client):
    collection = Collection(tmp_path, client).populate(12)
    images, command = collection.images, ["export", "--store", collection.store, "--format", "xmp"]
    command += ["--top", 5, "--min-precision", 0]
    exiftool("-overwrite_original", *CYRILLIC, images / "009.jpg")
    keywords = ["-charset", "iptc=cyrillic", "-IPTC:Keywords=море", "-IPTC:Keywords=sea"]
    exiftool("-overwrite_original", *keywords, images / "000.jpg", images / "001.jpg")
    collection.run()
    collection.stored.decide([("001.jpg", "Grandma", "accept")])
    tags = tags_in(images)
    result = CliRunner().invoke(app, list(map(str, [*command, "--include-tagged"])))
    [note] = [line for line in result.stderr.splitlines() if "leave out" in line]
    assert "000.jpg.xmp" in note and "009.jpg.xmp" in note and "skipped 001.jpg" in result.stderr
    assert all(path.read_bytes().isascii() for path in images.glob("*.xmp")) and tags_in(images) == tags

    collection.run(encoding="windows-1251")
    in_process(*command, "--include-tagged")
    assert "Бабушка" in (images / "009.jpg.xmp").read_text("utf-8")
    assert {"море", "sea", "Grandma"} <= set(Packet((images / "001.jpg.xmp").read_bytes()).items(FLAT))
