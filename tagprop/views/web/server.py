"""The application, and the server that runs it."""

import socket
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import parse_qs

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

import tagprop
from tagprop.errors import InputError, RunError
from tagprop.query.answers import NotFound
from tagprop.settings import Settings
from tagprop.views.web import api, routes
from tagprop.views.web.guard import COOKIE, HEADERS, SIGN_IN, Guard
from tagprop.views.web.latest import Latest


def make_app(settings: Settings) -> FastAPI:
    guard = Guard.of(settings)
    # FastAPI's own pages of documentation load their scripts from another host.
    app = FastAPI(title="TagProp", version=tagprop.__version__, docs_url=None, redoc_url=None)
    app.state.latest = Latest(settings)
    app.include_router(api.router)
    app.include_router(routes.router)
    for kind in (HTTPException, RequestValidationError, InputError, RunError, OSError):
        app.add_exception_handler(kind, _failure)

    @app.middleware("http")
    async def guarded(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            guard.check(request)
        except HTTPException as refusal:
            response = _failure(request, refusal)
        else:
            response = await answer(request)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.post(SIGN_IN, include_in_schema=False)
    def sign_in(request: Request, form: api.Upload) -> Response:
        if not guard.is_token(parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()):
            raise HTTPException(401, "That is not the token.")
        response = RedirectResponse("/", 303)
        response.set_cookie(COOKIE, guard.cookie, httponly=True, secure=request.url.scheme == "https")
        return response

    return app


def _failure(request: Request, error: Exception) -> Response:
    headers: Mapping[str, str] = {}
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, error.headers or {}
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, text = 422, f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}."
    else:
        status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, InputError) else 503
        text = str(error)
    text = text.encode(errors="backslashreplace").decode()
    if request.scope["path"].startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": text}, status, headers)
    return routes.page("failure", status, text=text, needs_token=status == 401)


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Until the process is stopped. `announce` is given the address once it is listening."""
    app, host = make_app(settings), settings.ui_host
    try:
        listener = socket.create_server(
            (host, settings.ui_port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {settings.ui_port}: {error.strerror}. See --host and --port."
        ) from None
    with listener:
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
