"""The application, and the server that runs it."""

import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Literal
from urllib.parse import parse_qs, urlencode

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

import tagprop
from tagprop.catalog.decisions.log import LogMissing
from tagprop.errors import InputError, RunError, in_plain_words
from tagprop.query.current import BackgroundUpdater
from tagprop.query.images import NotFound
from tagprop.settings import Settings
from tagprop.views.pages import fill
from tagprop.views.web import api, monitoring, working, writing
from tagprop.views.web.commands import Commands, Launch
from tagprop.views.web.guard import HEADERS, SIGN_IN, SIGN_OUT, UPLOADS, Guard, cookie_name
from tagprop.views.web.latest import Latest, NoResultsYet
from tagprop.views.web.parameters import Upload
from tagprop.views.web.routes import answering, keeping, looking, running
from tagprop.views.web.routes.rendering import render

_NO_ARGUMENTS = Launch()
_NO_SUCH_PAGE = "There is no page at this address. It may have been cut off, or mistyped."
_HOW_PEOPLE_SIGN_IN = "Open the link that TagProp printed when it started, or enter its token."
_FOR_PEOPLE = {401: _HOW_PEOPLE_SIGN_IN} | dict.fromkeys((404, 405, 422), _NO_SUCH_PAGE)


def make_app(settings: Settings, launch: Launch = _NO_ARGUMENTS) -> FastAPI:
    guard, latest = Guard(settings), Latest(settings, may_be_new=bool(launch.images))
    updater, commands = BackgroundUpdater(lambda: latest.last), Commands(settings.require_store(), launch)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if not latest.has_results:
            commands.run()
        elif latest.store.current_proposals.exists():
            updater.soon()  # An earlier server may have been killed just after a decision.
        yield
        commands.stop()
        updater.finish()

    # FastAPI's own pages of documentation load their scripts from another host.
    app = FastAPI(
        title="TagProp", version=tagprop.__version__, docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.state.latest, app.state.settings, app.state.guard = latest, settings, guard
    app.state.updater, app.state.commands = updater, commands
    for module in (api, writing, working, monitoring, looking, answering, keeping, running):
        app.include_router(module.router)
    for kind in (HTTPException, RequestValidationError, InputError, RunError, OSError):
        app.add_exception_handler(kind, _failure)

    @app.middleware("http")
    async def guarded(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            guard.check(request)
        except HTTPException as refusal:
            response = _failure(request, refusal)
        else:
            response = _signed_in(guard, request) if _is_printed_link(request) else await answer(request)
            may_decide = request.method == "POST" and request.scope["path"] not in (
                *UPLOADS,
                SIGN_IN,
                SIGN_OUT,
            )
            if may_decide and latest.has_results:
                updater.soon()
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.get("/static/site.{kind}", include_in_schema=False)
    def static(kind: Literal["css", "js"]) -> Response:
        return Response(
            fill(f"web/site.{kind}"), media_type="text/css" if kind == "css" else "text/javascript"
        )

    @app.get(SIGN_IN, include_in_schema=False)
    def sign_in_form(request: Request) -> Response:
        if guard.is_signed_in(request):
            return RedirectResponse(_page_to_return_to(request), 303)
        return render("failure", text=_HOW_PEOPLE_SIGN_IN, needs_token=True, then=_page_to_return_to(request))

    @app.post(SIGN_IN, include_in_schema=False)
    def sign_in(request: Request, form: Upload) -> Response:
        if not guard.is_token(parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()):
            raise HTTPException(401, "That is not the token.")
        return _signed_in(guard, request)

    @app.post(SIGN_OUT, include_in_schema=False)
    def sign_out(request: Request) -> Response:
        guard.sessions.end(request.cookies.get(cookie_name(request), ""))
        response = RedirectResponse("/", 303, {"Clear-Site-Data": '"cache"'})
        response.delete_cookie(cookie_name(request))
        return response

    return app


def _is_printed_link(request: Request) -> bool:
    return request.method == "GET" and request.scope["path"] == "/" and "token" in request.query_params


def _signed_in(guard: Guard, request: Request) -> Response:
    """For a request that the guard has admitted. A browser gets no second session beside an open one."""
    response = RedirectResponse(_page_to_return_to(request), 303)
    if not guard.is_signed_in(request):
        is_https = request.url.scheme == "https"
        response.set_cookie(cookie_name(request), guard.sessions.begin(), httponly=True, secure=is_https)
    return response


def _page_to_return_to(request: Request) -> str:
    """Only ever one of ours, and without the token, which must not stay in the address bar."""
    path = request.scope["path"]
    query = urlencode(
        [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
    )
    wanted = request.query_params.get("then", "") if path == SIGN_IN else f"{path}?{query}".rstrip("?")
    return wanted if re.fullmatch(r"/(\w[!-~]*|\?[!-~]*)?", wanted, re.ASCII) else "/"


def _failure(request: Request, error: Exception) -> Response:
    headers: Mapping[str, str] = {}
    is_page = not request.scope["path"].startswith("/api/") and "text/html" in request.headers.get(
        "accept", ""
    )
    if is_page and isinstance(error, NoResultsYet):
        return render("starting", work=request.app.state.commands.latest())
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, error.headers or {}
        text = _FOR_PEOPLE.get(status, text) if is_page and request.scope["path"] != SIGN_IN else text
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, text = 422, f"`{'.'.join(map(str, first['loc']))}`: {in_plain_words(first)}."
        text = _FOR_PEOPLE[status] if is_page else text
    else:
        is_requests_fault = isinstance(error, InputError) and not isinstance(error, LogMissing)
        status, text = 404 if isinstance(error, NotFound) else 400 if is_requests_fault else 503, str(error)
    text = text.encode(errors="backslashreplace").decode()
    if not is_page:
        return JSONResponse({"detail": text}, status, headers)
    return render("failure", status, text=text, needs_token=status == 401, then=_page_to_return_to(request))


def serve(settings: Settings, announce: Callable[[str], None], launch: Launch = _NO_ARGUMENTS) -> None:
    """Until the process is stopped. `announce` is given the page's link once the server is listening.

    The link holds a generated token. It never holds the owner's own, as a service's output is logged.
    """
    app, host = make_app(settings, launch), settings.ui_host
    try:
        listener = socket.create_server(
            (host, settings.ui_port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {settings.ui_port}: {error.strerror}. See --host and --port."
        ) from None
    with listener:
        # asyncio sets this only on sockets that it has made. Without it, an answer on a connection that is
        # kept open waits 40 ms between its headers and its body.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        announce(address if settings.ui_token else f"{address}?token={app.state.guard.token}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
