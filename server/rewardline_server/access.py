"""Who may call the service."""

import base64
import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from rewardline import RequestError
from rewardline_server.http_errors import error_response

OPEN_PATHS = ("/health", "/ready")


class Access:
    """With a key, demands it. Without one, turns away other sites' pages in the user's browser."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] not in OPEN_PATHS:
            headers = Headers(scope=scope)
            if self._key and not _carries(headers.get("authorization", ""), self._key):
                refusal = RequestError("this service needs its API key", 401, "unauthorized")
                app = error_response(refusal, {"www-authenticate": 'Basic realm="rewardline"'})
            elif "origin" in headers and not _is_own_page(
                headers["origin"], headers.get("host"), bool(self._key)
            ):
                app = error_response(
                    RequestError("other sites' pages may not call this service", 403, "forbidden")
                )
        await app(scope, receive, send)


def _carries(authorization: str, key: str) -> bool:
    scheme, _, credentials = authorization.partition(" ")
    offered = [credentials.strip().encode("latin-1")]
    if scheme.lower() == "basic":
        try:
            offered = base64.b64decode(offered[0]).split(b":", 1)  # as the user name or the password
        except ValueError:
            return False
    return any(hmac.compare_digest(each, key.encode()) for each in offered)


def _is_own_page(origin: str, host: str | None, keyed: bool) -> bool:
    try:
        page = urlsplit(origin)
        # Any site can point its own name at this machine, so without a key only an address will do.
        return page.netloc == host and (
            keyed or page.hostname == "localhost" or bool(ip_address(page.hostname or ""))
        )
    except ValueError:
        return False
