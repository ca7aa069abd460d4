"""The files of the collections. A store remembers absolute paths, so all is put back where it was."""

import shutil
import threading

STORES = ["exact", "approximate", "vectors"]
TAUGHT = "taught"  # One more, for the releases that have lessons, checks and renames.
DEEP_GREY = "deep-grey"  # One more for the first release, which misread such files.
NIGHTS, UNFINISHED = "nights", "unfinished"  # Those of `release_nights.py`.


def _files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def _backup(folder):
    return folder.with_name("backup")


def back_up(folder):
    shutil.copytree(folder, _backup(folder))


def restore(folder):
    """Undo every change since `back_up`. Other files are not touched, so a run has no cause to read them."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):  # A page may still be about to write the current proposals.
            thread.join()
    backup = _backup(folder)
    kept = _files(backup)
    for name in _files(folder) - kept:
        (folder / name).unlink()
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir() and not (backup / path.relative_to(folder)).exists():
            path.rmdir()
    for name in kept:
        if not (folder / name).exists() or (folder / name).read_bytes() != (backup / name).read_bytes():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(backup / name, folder / name)


def sidecars(folder):
    return {str(path.relative_to(folder)): path.read_text("utf-8") for path in sorted(folder.rglob("*.xmp"))}
