"""Who may ask, and how much they may send."""

import hmac
import re
import secrets
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.views.web.sessions import Sessions

MAX_UPLOAD_BYTES, MAX_OTHER_BYTES = 100_000_000, 1_000_000
SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
UPLOADS = ("/new", "/api/annotate", "/api/similar")
_HOW_SCRIPTS_SIGN_IN = (
    "This needs the page's token, as `Authorization: Bearer TOKEN`. It is in the link that `tagprop ui` "
    "printed, unless TAGPROP_UI_TOKEN has set it."
)


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.lower() == "localhost"


def cookie_name(request: Request) -> str:
    """Browsers send a cookie to every port of a host. With one name, two pages would sign each other out."""
    port = re.search(r":([0-9]+)$", request.headers["host"])
    return f"tagprop-{port[1]}" if port else "tagprop"


class Guard:
    def __init__(self, settings: Settings) -> None:
        self.names = {name.lower() for name in [settings.ui_host, *settings.ui_names]}
        self.is_exposed = not all(map(_is_loopback, self.names))
        if self.is_exposed and not settings.ui_token:
            raise InputError(
                "A page that other machines can reach needs a token. Set TAGPROP_UI_TOKEN to a secret of "
                "16 characters or more."
            )
        if self.is_exposed:
            self.names.add(socket.gethostname().lower())
        self.token = settings.ui_token or secrets.token_hex(24)
        # A change of the owner's token ends all sessions. A generated token changes with every start, which
        # must not sign out a tab that still has steps to send.
        self.sessions = Sessions(scope=f"{settings.ui_token or ''} {settings.require_store()}")

    def is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self.token.encode())

    def is_signed_in(self, request: Request) -> bool:
        return self.sessions.is_open(request.cookies.get(cookie_name(request), ""))

    def check(self, request: Request) -> None:
        host, origin, path = (
            request.headers.get("host", ""),
            request.headers.get("origin"),
            request.scope["path"],
        )
        if not self._is_ours(host):
            raise HTTPException(400, "The page is not served under this name. Add it to `ui_names`.")
        if origin is not None and origin.lower() not in (f"http://{host}".lower(), f"https://{host}".lower()):
            raise HTTPException(403, "Requests from other sites are refused.")
        is_public = path in (SIGN_IN, SIGN_OUT) or path.startswith("/static/")
        if not (is_public or self._has_token(request) or self.is_signed_in(request)):
            raise HTTPException(401, _HOW_SCRIPTS_SIGN_IN, {"WWW-Authenticate": "Bearer"})
        if "transfer-encoding" in request.headers:
            raise HTTPException(411, "Give the body's Content-Length.")
        max_bytes = MAX_UPLOAD_BYTES if path in UPLOADS else MAX_OTHER_BYTES
        if int(request.headers.get("content-length", 0)) > max_bytes:
            raise HTTPException(413, f"That is past the limit of {max_bytes / 1e6:.0f} MB.")

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine. It cannot do that with an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return name in self.names or _is_loopback(name) or (self.is_exposed and _address(name) is not None)

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.is_token(given)
        return request.scope["path"] == "/" and self.is_token(request.query_params.get("token", ""))
