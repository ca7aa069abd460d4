"""A script that asks a release and today's code the same questions, through public surfaces only.

With `--write` it first writes the stores and the pickles. It does all in one process, because each start of
the command takes seconds. It must not import `helpers`, which needs today's private modules.
"""

import argparse
import json
import logging
import pickle
import sys
from contextlib import ExitStack
from pathlib import Path

import release_nights
import release_surface
import release_teaching
from distributed import Client, LocalCluster
from release_asking import (
    EXPORT,
    TOKEN,
    command,
    csv_table,
    json_lines,
    must,
    parquet_table,
    parsed,
    reply_of,
    sha256_of,
    web,
)
from release_estimators import CASES, behaviour
from release_files import DEEP_GREY, NIGHTS, STORES, TAUGHT, UNFINISHED, back_up, restore, sidecars

import tagprop
from tagprop_flows.cli import app

# The last of every ten images has no tags.
TAGGED, ACCEPTED, REJECTED, DONE, TAKEN_BACK, MOVED = (f"{seed:03}.jpg" for seed in (1, 9, 19, 29, 39, 49))


def decide(collection, *choices):
    body = [
        {"image": sha256_of(collection, name), "action": action, "tag": tag} for name, action, tag in choices
    ]
    return web(collection / "store").post("/api/decisions", json=body)


def write_stores(folder, client):
    exact, approximate, vectors = (folder / name for name in STORES)

    def run(collection, **settings):
        tagprop.run(tagprop.Settings(store=collection / "store", **settings), client)

    run(exact, images=exact / "images", descriptors="gist,rgb,dense-hue", neighbours=10, working_size=64)
    decide(
        exact,
        (ACCEPTED, "accept", "sea"),
        (REJECTED, "reject", "day"),
        (TAGGED, "reject", "sea"),
        (DONE, "accept", "snow"),
        (DONE, "done", None),
        (TAKEN_BACK, "accept", "sea"),
        (TAKEN_BACK, "done", None),
        (TAKEN_BACK, "clear", "sea"),
        (TAKEN_BACK, "reopen", None),
        (MOVED, "accept", "night"),
    ).raise_for_status()
    (exact / "images/moved").mkdir()
    (exact / "images" / MOVED).rename(exact / "images/moved" / MOVED)
    run(exact)
    must(*EXPORT, "--store", exact / "store", "--format", "xmp", "--include-tagged")
    run(exact)  # The store has then seen the exported sidecars, and a later run has nothing left to do.
    must(*EXPORT, "--store", exact / "store", "--format", "xmp", "--out", exact / "tree")

    run(
        approximate,
        images=approximate / "images",
        tags=approximate / "tags.csv",
        descriptors="gist,rgb",
        working_size=64,
        neighbours=10,
        search="approximate",
        variant="sigma-kernel",
    )
    decide(approximate, (ACCEPTED, "accept", "sea"), (REJECTED, "reject", "day")).raise_for_status()
    run(approximate)

    embeddings = {"embeddings": {"file": vectors / "embeddings.npy", "distance": "cosine"}}
    run(vectors, tags=vectors / "tags.csv", descriptors="none", vectors=embeddings, neighbours=5)
    run(vectors, neighbours=10)

    if (grey := folder / DEEP_GREY).exists():
        run(grey, images=grey / "images", tags=grey / "tags.csv", descriptors="rgb", neighbours=5)


def write_pickles(folder):
    for name, case in CASES.items():
        model = tagprop.TagProp(**case.parameters).fit(case.X, case.y)
        # The inputs go along, since users pickle `Neighbourhoods` too.
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((model, case.X_new)))
        yield name, behaviour(model, case.X_new)


def command_answers(collection, scheduler):
    store, newcomer = collection / "store", collection.parent / "newcomer.jpg"
    questions = [
        ["status"],
        ["search", "sea", "--top", 20],
        ["search", "sea", "day", "--untagged", "--top", 7],
        ["explain", ACCEPTED, "sea"],
        ["explain", TAGGED, "day"],
        ["audit", "--top", 30],
        ["evaluate"],
        ["evaluate", "--queries", "--scheduler", scheduler],
    ]
    if collection.name == "exact":
        questions[-1] += ["--variant", "all"]
    if collection.name != "vectors":
        questions += [
            ["annotate", newcomer, collection / "images" / REJECTED, "--top", 8],
            ["annotate", newcomer, "--top", 5, "--min-precision", 0.5],
            ["explain", newcomer, "sea"],
        ]
    answers = {
        " ".join(str(part) for part in question if part != scheduler): parsed(
            json.loads, command(*question, "--store", store, "--json")
        )
        for question in questions
    }
    if collection.name != "vectors":
        table = ["--tags", collection / "tags.csv"] if collection.name == "approximate" else []
        answers["tags"] = parsed(json.loads, command("tags", collection / "images", *table, "--json"))
    return answers


def actions_and_files(dry_run):
    """Since 0.3.0, each line goes on with a colon and the keywords that would come and go."""
    return [line.partition(": ")[0] for line in dry_run.splitlines()]


def export_answers(collection):
    export, file = [*EXPORT, "--store", collection / "store"], collection / "proposals.parquet"
    tables = ["", "--top all --include-tagged", "--min-precision 0.5", "--since 1"]
    tables += [f"--format {spelling}" for spelling in ("csv", "CSV", "Csv")]
    answers = {f"export {flags}": parsed(csv_table, command(*export, *flags.split())) for flags in tables}
    for flags in ("--format parquet", "--format PARQUET --since 1"):
        output = command(*export, *flags.split(), "--out", file)
        answers[f"export {flags}"] = parsed(lambda _: parquet_table(file), output)
    if collection.name != "vectors":
        for flags in ("--format xmp --top 1 --dry-run", "--format XMP --stem-names --dry-run"):
            answers[f"export {flags}"] = parsed(actions_and_files, command(*export, *flags.split()))
    log = command("decisions", "--store", collection / "store", "--export", "-")
    return answers | {"decisions": parsed(json_lines, log)}


def python_answers(collection):
    stored = tagprop.StoredCollection(collection / "store")
    descriptors = {
        name: stored.descriptor(name).compute(scheduler="sync") for name in stored.descriptor_names
    }
    if collection.name == "vectors":
        annotated = stored.annotate(
            ["a", "b"], 5, vectors={"embeddings": descriptors["embeddings"][:2] + 0.1}
        )
    else:
        annotated = stored.annotate([collection.parent / "newcomer.jpg"], 5)
    return {
        **{name: getattr(stored, name) for name in ("version", "vocabulary", "paths", "descriptor_names")},
        **{name: getattr(stored, name)() for name in ("status", "measures", "audit")},
        "annotate": annotated,
        "search": stored.search(["sea"], 20),
        "explain": stored.explain(MOVED if collection.name != "exact" else f"moved/{MOVED}", "night"),
        "descriptors": {
            name: {"type": str(matrix.dtype), "values": matrix.tolist()}
            for name, matrix in descriptors.items()
        },
        "neighbourhoods": [array.compute(scheduler="sync").tolist() for array in stored.neighbourhoods()],
    }


def web_answers(collection):
    """The API's answers, and each page's status. What a page shows is for people, and may change."""
    client, image = web(collection / "store"), sha256_of(collection, ACCEPTED)
    requests = [
        "GET /api/tags",
        "GET /api/tags?containing=s&limit=3",
        "GET /api/search?tag=sea&order=score",
        "GET /api/search?tag=sea&tag=day&untagged=true&offset=1&limit=3&order=score",
        "GET /api/search?tag=no-such-tag",
        "GET /api/search",
        *(
            f"GET /api/images/{sha256_of(collection, name)}?top=3"
            for name in (TAGGED, ACCEPTED, REJECTED, DONE, TAKEN_BACK, MOVED)
        ),
        f"GET /api/images/{'0' * 64}",
        f"GET /api/images/{image}/thumbnail?side=48",
        f"GET /api/explain?image={image}&tag=sea",
        *(f"GET /api/queue?tag=sea&queue={queue}" for queue in ("proposals", "missing", "wrong")),
        "GET /api/decisions",
        "GET /api/decisions?offset=1&limit=2",
        "POST /api/annotate?name=newcomer.jpg&top=3&min_precision=0.1",
        # The pages are not in /openapi.json.
        "GET /",
        "GET /?tag=sea&tag=day",
        "GET /?tag=sea&untagged=true&offset=1",
        f"GET /images/{image}",
        "GET /review",
        "GET /review?tag=sea",
        "GET /review?tag=sea&queue=missing&offset=1",
        "GET /review?tag=sea&queue=no-such-queue",
        "GET /overview",
        "GET /static/site.css",
        "GET /static/site.js",
        "POST /new?name=newcomer.jpg",
    ]
    upload, answers = (collection.parent / "newcomer.jpg").read_bytes(), {}
    for request in requests:
        method, url = request.split()
        answers[request] = reply_of(client.request(method, url, content=upload if method == "POST" else None))
    answers["POST /sign-in"] = reply_of(client.post("/sign-in", data={"token": TOKEN}))
    return answers


def leave_out_corrected(by_store):
    """Release 0.1.0 listed missing tags of an image that was marked as done, which has none. Its `--since`
    also left out images that were decided on, where an export in between may have differed."""
    decided = {TAGGED, ACCEPTED, REJECTED, DONE, TAKEN_BACK, f"moved/{MOVED}"}
    for name in ("exact", "approximate"):
        for table in (table for flags, table in by_store[name]["exports"].items() if "--since" in flags):
            table["rows"] = [row for row in table["rows"] if row["path"] not in decided]
    found = by_store["exact"]
    for lists in (found["python"]["audit"], found["commands"]["audit --top 30"]):
        lists["missing"] = [entry for entry in lists["missing"] if entry["path"] != DONE][:12]
    queue = found["web"]["GET /api/queue?tag=sea&queue=missing"]["body"]
    others = [entry for entry in queue["results"] if entry["path"] != DONE]
    queue |= {"results": others, "total": queue["total"] - len(queue["results"]) + len(others)}


def leave_out_proposals_of_done(found):
    """Both releases proposed tags for an image that was marked as done, with `--include-tagged`."""
    for table in (
        found["exports"]["export --top all --include-tagged"],
        found["changes"]["rollback"]["export"],
    ):
        table["rows"] = [row for row in table["rows"] if row["path"] != DONE or row["source"] == "owner"]


def change_answers(collection):
    """The results of the commands and the route that write."""
    store = ["--store", collection / "store"]
    answers = {"verify": command("verify", *store)}
    if collection.name == "exact":
        for name, flags in (("images", ["--include-tagged"]), ("tree", ["--out", collection / "tree"])):
            for action, more in (("export", []), ("undo", ["--undo"])):
                output = command(*EXPORT, *store, "--format", "xmp", *flags, *more)
                answers[f"{action} {name}"] = parsed(lambda _, name=name: sidecars(collection / name), output)
                restore(collection.parent)
    answers["rollback"] = parsed(
        lambda _: {
            "version": tagprop.StoredCollection(collection / "store").version,
            "export": parsed(csv_table, command(*EXPORT, *store, "--top", "all", "--include-tagged")),
            "verify": command("verify", *store),
        },
        command("rollback", *store, "--to", 1),
    )
    reply = reply_of(decide(collection, (TAKEN_BACK, "accept", "day")))
    if reply["status"] == 200:
        reply["body"] = [entry | {"id": "id" in entry, "time": "time" in entry} for entry in reply["body"]]
    answers["decide"] = {
        "reply": reply,
        "export": parsed(csv_table, command(*EXPORT, *store)),
        "entries": parsed(lambda text: len(json_lines(text)), command("decisions", *store, "--export", "-")),
    }
    return answers


def module_files():
    """Where the loaded modules of TagProp came from. An editable install can fill in for a missing one."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("tagprop")]
    return sorted(file for module in modules if (file := getattr(module, "__file__", None)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("findings", type=Path)
    parser.add_argument("--names", nargs="+", required=True, help="The public Python names.")
    parser.add_argument("--scheduler", help="Default: a new cluster.")
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    folder, found = given.folder, {name: {} for name in STORES}
    can_teach = (folder / TAUGHT).exists()  # The tests draw that collection only for a release that can.
    with ExitStack() as stack:
        cluster = given.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=1,
                threads_per_worker=1,
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
        )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        if given.write:
            write_stores(folder, client)
            if can_teach:
                release_teaching.write_store(folder / TAUGHT, client)
            found[NIGHTS] = release_nights.write_nights(folder / NIGHTS, client)
            release_nights.write_unfinished(folder / UNFINISHED, client)
            found["estimators"] = dict(write_pickles(folder))
            back_up(folder)
        for name in STORES:
            found[name]["python"] = python_answers(folder / name)
            found[name]["exports"] = export_answers(folder / name)
            found[name]["web"] = web_answers(folder / name)
            found[name]["commands"] = command_answers(folder / name, client.scheduler.address)
            found[name]["changes"] = change_answers(folder / name)
        leave_out_proposals_of_done(found["exact"])
        if can_teach:
            found[TAUGHT] = release_teaching.answers(folder / TAUGHT, client)
        else:
            leave_out_corrected(found)
        restore(folder)
        found["interface"] = {
            "commands": release_surface.commands(app),
            "settings": release_surface.settings(tagprop.Settings),
            "routes": release_surface.routes(web(folder / "exact/store").get("/openapi.json").json()),
            "python": release_surface.python_names(given.names),
        }
        found["modules"] = {"driver": module_files(), **client.run(module_files)}
    given.findings.write_text(json.dumps(found))


if __name__ == "__main__":
    main()
