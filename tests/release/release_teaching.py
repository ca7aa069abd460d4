"""The probe's part for a store that its owner has taught: lessons, checks, renames, and edited sidecars.

Each kind of decision is made twice: before the last run, which learns from it, and after that run, so that
only the log has it. The last step is an export, as on the night before an upgrade.
"""

import json
from pathlib import Path

from PIL import Image
from release_asking import (
    EXPORT,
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
from release_files import restore, sidecars

import tagprop
from tagprop.synthetic import draw_scene

# Images with an odd number have no tags. Those whose number ends in 0 have their keywords inside.
SHORTENED, EDITED, GONE, HEIR, UNTAGGED = (f"{seed:03}.jpg" for seed in (10, 21, 23, 25, 27))
# Each new tag, and the tags of a drawn scene that make it right.
LESSONS = {"coast": {"sea"}, "dusk": {"sunset", "night"}}
RENAMED = {"daylight": "day", "sand": "desert"}
STEP = "a-step-of-the-probe"


def truth(question):
    tag, drawn = question["tag"], draw_scene(int(Path(question["path"]).stem))[1]
    is_right = LESSONS.get(tag, {RENAMED.get(tag, tag)}).intersection(drawn)
    return question["path"], tag, "accept" if is_right else "reject"


def teach(stored, tag, description):
    stored.decide(truth({"path": f"{seed:03}.jpg", "tag": tag}) for seed in range(12))
    stored.decide(map(truth, stored.questions(tag, 6, description=description)))


def delete_a_keyword(images, name):
    """As a photo tool would: from every field of the sidecar, and not from the image."""
    file, keyword = images / f"{name}.xmp", draw_scene(int(Path(name).stem))[1][1]
    text = file.read_text("utf-8")
    assert f"<rdf:li>{keyword}</rdf:li>" in text
    file.write_text(text.replace(f"<rdf:li>{keyword}</rdf:li>", ""), "utf-8")


def write_store(collection, client):
    images, store = collection / "images", collection / "store"
    export = [*EXPORT, "--store", store, "--format", "xmp", "--include-tagged"]
    settings = tagprop.Settings(
        images=images, store=store, descriptors="gist,rgb", neighbours=10, working_size=64
    )
    stored = tagprop.run(settings, client)
    stored.decide(map(truth, stored.checks(24)))
    teach(stored, "coast", "open water")
    stored.rename("day", "daylight")
    stored.rename("cactus", "tree")
    stored.decide([(EDITED, "favourite", "accept"), (GONE, "favourite", "accept")])
    must(*export)
    delete_a_keyword(images, SHORTENED)
    Image.open(images / EDITED).save(images / EDITED, quality=80)
    (images / GONE).unlink()
    (images / f"{GONE}.xmp").unlink()

    stored = tagprop.run(settings, client)
    stored.decide(map(truth, stored.checks(30)[:22]))
    teach(stored, "dusk", "a dark or red sky")
    stored.rename("desert", "sand")
    stored.rename("lighthouse", "house")
    stored.undo()
    stored.decide([(UNTAGGED, "a slip", "accept")])
    stored.undo()
    assert stored.accept_above(0.9)
    must(*export)


def python_answers(collection):
    stored = tagprop.StoredCollection(collection / "store")
    return {
        **{
            name: getattr(stored, name)
            for name in ("version", "vocabulary", "paths", "probability_statement")
        },
        **{name: getattr(stored, name)() for name in ("status", "measures", "audit", "duplicates", "verify")},
        **{f"search {tag}": stored.search([tag], top=100) for tag in [*LESSONS, *RENAMED, "day", "cactus"]},
        **{f"questions {tag}": stored.questions(tag) for tag in LESSONS},
        "checks": stored.checks(8),
        "by date": stored.search(since="2019-03", until="2019-06"),
        "by folder": stored.search(folder="copies"),
        "similar": stored.similar(UNTAGGED, top=5),
        "annotate": stored.annotate([collection.parent / "newcomer.jpg"], top=30),
        "explain": stored.explain(UNTAGGED, "coast"),
        "proposals": stored.proposals(top="all", include_tagged=True).to_pylist(),
        "current proposals": parquet_table(stored.proposals_path),
        "health": _without_the_age(stored.health()),
    }


def _without_the_age(health):
    return health | {"statement": bool(health["statement"])}


def command_answers(collection):
    store = ["--store", collection / "store"]
    questions = [
        "checks --count 8",
        "questions coast",
        "duplicates",
        "search dusk daylight --top 20",
        "status",
    ]
    questions += [f"export --top 5 --out {collection / 'proposals.csv'}"]
    questions += ["export --format xmp --top 1 --min-precision 0 --dry-run"]
    answers = {text: parsed(json.loads, command(*text.split(), *store, "--json")) for text in questions}
    return answers | {
        "health": _without_the_age(json.loads(must("health", *store, "--json"))),
        "tags": parsed(json.loads, command("tags", collection / "images", "--json")),
    }


def export_answers(collection):
    store = ["--store", collection / "store"]
    tables = ["export --top 5", "export --top 5 --per-image", "export --top 5 --folder copies"]
    tables += ["export --tag coast --top all"]
    tables += ["checks --count 8 --csv", "questions dusk --csv"]
    return {text: parsed(csv_table, command(*text.split(), *store)) for text in tables} | {
        "export --format jsonl": parsed(json_lines, command(*EXPORT, *store, "--format", "jsonl")),
        "decisions": parsed(json_lines, command("decisions", *store, "--export", "-")),
    }


def web_answers(collection):
    client, upload = web(collection / "store"), (collection.parent / "newcomer.jpg").read_bytes()
    requests = [
        "GET /api/images?tag=dusk&order=likely",
        "GET /api/images?since=2019-03&until=2019-06",
        f"GET /api/images/{sha256_of(collection, EDITED)}?top=5",
        "GET /api/questions?tag=coast",
        "GET /api/checks",
        "POST /api/checks?count=8",
        "GET /api/duplicates",
        "GET /api/steps",
        "GET /api/unmatched",
        "POST /api/similar?limit=5&order=score",
        "GET /api/health",
        "GET /metrics",
        *(f"GET /{page}" for page in ("teach", "teach?tag=dusk", "checks", "duplicates", "decisions")),
    ]
    answers = {}
    for request in requests:
        method, url = request.split()
        answers[request] = reply_of(client.request(method, url, content=upload if "similar" in url else None))
    answers["GET /api/health"]["body"] = _without_the_age(answers["GET /api/health"]["body"])
    return answers


def sidecar_answers(collection):
    """The sidecars after another export, and after its undo."""
    answers = {}
    for action, flags in (("export", []), ("undo", ["--undo"])):
        export = [*EXPORT, "--store", collection / "store", "--format", "xmp", "--include-tagged", *flags]
        answers[action] = parsed(lambda _: sidecars(collection / "images"), command(*export))
        restore(collection.parent)
    return answers


def next_run_answers(collection, client):
    """What a run makes of the decisions and the sidecars that no run has seen yet."""
    stored = tagprop.run(tagprop.Settings(store=collection / "store"), client)
    log = command("decisions", "--store", collection / "store", "--export", "-")
    answers = {
        **{name: stored.status()[name] for name in ("version", "images", "tagged", "checks")},
        "described": stored.status()["last_run"]["described"],
        "vocabulary": stored.vocabulary,
        "proposals": stored.proposals(top="all", include_tagged=True).to_pylist(),
        "decisions": parsed(json_lines, log),
        "verify": stored.verify(),
    }
    # Nothing is left to do, so the command starts no Prefect server.
    record = json.loads(must("run", "--store", collection / "store", "--json"))
    answers["commands"] = {"run": {name: type(value).__name__ for name, value in record.items()}}
    restore(collection.parent)
    return answers


def decision_answers(collection):
    """The replies of the routes that write, one after the other, and the proposals that they lead to."""
    client = web(collection / "store")
    steps, [gone] = (client.get(f"/api/{name}").json() for name in ("steps", "unmatched"))
    choice = {
        "image": sha256_of(collection, UNTAGGED),
        "action": "accept",
        "tag": "favourite",
        "shown": "clear",
    }
    bodies = {
        f"/api/steps/{steps[0]['step']}/undo": None,
        "/api/steps": {"step": STEP, "choices": [choice]},
        "/api/tags": {"tag": "winter", "description": "snow on the ground"},
        "/api/tags/rename": {"tag": "coast", "to": "shore"},
        f"/api/unmatched/{gone['image']}/attach": {"path": HEIR},
        f"/api/images/{sha256_of(collection, EDITED)}/part": None,
        "/api/checks/accept": {"step": f"{STEP}-in-bulk", "min_precision": 0.8},
    }
    replies = {f"POST {url}": reply_of(client.post(url, json=body)) for url, body in bodies.items()}
    for reply in replies.values():
        if isinstance(reply.get("body"), list):  # New entries of the log, whose ids and times are their own.
            reply["body"] = [
                entry | {name: bool(entry[name]) for name in ("id", "time", "step") if name in entry}
                for entry in reply["body"]
            ]
    return {
        "replies": replies,
        "export": parsed(csv_table, command(*EXPORT, "--store", collection / "store")),
    }


def answers(collection, client):
    """The page is asked last, as its server must not see the store put back."""
    return {
        "python": python_answers(collection),
        "commands": command_answers(collection),
        "exports": export_answers(collection),
        "sidecars": sidecar_answers(collection),
        "next run": next_run_answers(collection, client),
        "web": web_answers(collection),
        "decisions": decision_answers(collection),
    }
