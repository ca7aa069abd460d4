"""The checks against releases must be able to fail."""

from typing import Annotated, Literal

import pytest
import typer
from fastapi import FastAPI, Query
from pydantic import create_model
from release_comparison import differences, fields, incompatibilities
from release_history import install
from release_surface import commands, python_object, routes, settings


def test_an_answer_may_gain_fields_but_not_lose_or_change_any():
    released = {"hits": [{"path": "a.jpg", "score": 0.5, "tagged": True}]}

    def against(**hit):
        return differences(released, {"hits": [hit]})

    assert against(path="a.jpg", score=0.5 + 1e-9, tagged=True, rank=1) == []
    assert against(path="a.jpg", tagged=True) == ["/hits/0/score is gone"]
    assert against(path="a.jpg", score=0.5001, tagged=True) == ["/hits/0/score was 0.5, and is 0.5001"]
    assert against(path="a.jpg", score=float("nan"), tagged=True) == ["/hits/0/score was 0.5, and is nan"]
    assert against(path="a.jpg", score=0.5, tagged=1) == ["/hits/0/tagged was True, and is 1"]
    assert differences(released, {"hits": []}) == ["/hits had 1 items, and has 0"]
    assert fields(released) - fields({"hits": [{"path": "b.jpg", "tagged": False}]}) == {"/hits[]/score"}


def test_a_command_may_only_gain_optional_flags():
    def interface(function):
        app = typer.Typer(add_completion=False)
        app.callback()(lambda: None)
        app.command("search")(function)
        return commands(app)

    def released(tag: str, top: float = 5, kind: Literal["csv", "xmp"] = "csv"): ...
    def wider(wanted: str, top: float = 5, kind: str = "csv", quiet: bool = False): ...
    def removed(tag: str, kind: str = "csv"): ...
    def changed(tag: str, top: float = 6, kind: str = "csv"): ...
    def narrower(tag: str, top: int = 5, kind: str = "csv"): ...
    def demanding(tag: str, other: str, top: float = 5, kind: str = "csv"): ...

    def against(function):
        return incompatibilities(interface(released), interface(function))

    assert against(wider) == []
    assert against(removed) == ["/search/--top is gone"]
    assert against(changed) == ["/search/--top/default was 5, and is 6"]
    assert against(narrower) == ["/search/--top/accepts 0.5 is gone"]
    assert against(demanding) == ["/search/argument 1 is new and required"]


@pytest.mark.parametrize(
    ("today", "complaints"),
    [
        (lambda tags=(), top=20, untagged=False: None, []),
        (lambda tags, count=20: None, ["top is gone"]),
        (lambda tags, top=10: None, ["top/default was 20, and is 10"]),
        (lambda tags, untagged=False, top=20: None, ["top/position was 1, and is 2"]),
        (lambda tags, *, top=20: None, ["top/position is gone"]),
        (lambda tags, /, top=20: None, ["tags/by_keyword is gone"]),
        (lambda tags, top=20, *, store: None, ["store is new and required"]),
        (lambda tags, top: None, ["top/default is gone", "top/(required) was None, and is True"]),
    ],
)
def test_a_function_must_take_every_released_call(today, complaints):
    found = incompatibilities(python_object(lambda tags, top=20: None), python_object(today))
    assert found == [f"/parameters/{complaint}" for complaint in complaints]


def test_a_route_keeps_its_fields_and_its_limits():
    def interface(most, **response):
        app = FastAPI()

        @app.get("/search", response_model=create_model(f"Hit{most}", **response))
        def search(limit: Annotated[int, Query(le=most)] = 20): ...

        return routes(app.openapi())["GET /search"]

    released = interface(200, path=str, score=float)
    assert incompatibilities(released, interface(300, path=str, score=float, rank=int)) == []
    assert incompatibilities(released, interface(100, path=str)) == [
        "/parameters/query limit/integer/(at most) was 200, and is 100",
        "/response/application/json/object/fields/score is gone",
    ]


def test_a_setting_keeps_its_values_and_its_default():
    released = settings(create_model("Settings", search=(Literal["auto", "exact", "approximate"], "auto")))
    today = settings(create_model("Settings", search=(Literal["auto", "exact"], "exact"), retries=(int, 2)))
    assert sorted(incompatibilities(released, today)) == [
        "/search/default was 'auto', and is 'exact'",
        "/search/string/value approximate is gone",
    ]


def test_a_release_that_the_history_lacks_is_named(tmp_path):
    with pytest.raises(pytest.fail.Exception, match=r"0000000 is not in the history.*git fetch --unshallow"):
        install("0000000", tmp_path)
