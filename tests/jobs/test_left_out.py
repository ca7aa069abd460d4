"""What a run says of the files that it leaves out, and what its tasks read beside the photos."""

import pytest

import tagprop
from helpers import QUICK, sidecar
from tagprop.jobs.journal import Journal
from tagprop.jobs.scan import listing
from tagprop.sources.names.tag_limits import MAX_TAGS_AN_IMAGE


def test_a_run_in_the_smallest_shares_reads_what_folders_share_and_tells_what_it_left_out(
    collection, monkeypatch
):
    notes, images = [], collection.images
    monkeypatch.setattr(Journal, "note", lambda _, text: notes.append(text))
    monkeypatch.setattr(listing, "FILES_PER_BATCH", 1)
    for name in collection.names("train"):
        (images / f"{name}.xmp").write_bytes(sidecar(dc=collection.rows[name][0]))
    collection.add(100, "twin.jpg")
    collection.add(101, "twin.png")
    claim = b'xmlns:ps="http://ns.adobe.com/photoshop/1.0/" ps:SidecarForExtension="PNG" xmp:Rating'
    (images / "twin.xmp").write_bytes(sidecar(dc=["screenshot"]).replace(b"xmp:Rating", claim))
    faces = "".join(f"[{name}]\nfaces=rect64(1e00280045006e00),a1\n" for name in ("009.jpg", "019.jpg"))
    (images / ".picasa.ini").write_text(f"[Contacts2]\na1=Ann;;\n{faces}")
    (images / "@eaDir").mkdir()
    for name in ("a.WAV", "b.wav", "c.pdf"):
        (images / name).touch()
    collection.run(tags=None)
    tags = {file.path: list(file.tags) for file in collection.snapshot.catalog.files()}
    expected = {"twin.jpg": [], "twin.png": ["screenshot"], "009.jpg": ["Ann"], "019.jpg": ["Ann"]}
    assert {path: tags[path] for path in expected} == expected
    assert "Files that were left out for their kind: 3 (2 .wav, 1 .pdf)." in notes
    assert "Waste baskets and caches that were left out: 1 (@eaDir/)." in notes


def test_a_run_refuses_an_image_with_too_many_rows_before_it_reads_any(collection):
    collection.save_table()
    with collection.table.open("a") as table:
        table.writelines(f"000.jpg,tag {number},train\n" for number in range(MAX_TAGS_AN_IMAGE))
    settings = tagprop.Settings(
        images=collection.images, tags=collection.table, store=collection.store, **QUICK
    )
    with pytest.raises(tagprop.InputError, match=r"the rows of 000\.jpg"):
        tagprop.run(settings, collection.client)
