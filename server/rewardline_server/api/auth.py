"""Who may call the service."""

import base64
import hmac
import os
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.types import Scope

from rewardline import ConfigError, RequestError

Headers = dict[bytes, bytes]


def api_key() -> str | None:
    return os.environ.get("REWARDLINE_API_KEY", "").strip() or None


def require_key_beyond_loopback(host: str) -> None:
    """Refuse to let a service with no key listen on `host`, unless that is loopback."""
    address = _address(host)
    if not (host == "localhost" or (address and address.is_loopback)):
        raise ConfigError(
            f"anyone who reaches {host} could use the service: set REWARDLINE_API_KEY, or add --allow-keyless"
        )


def check(scope: Scope, headers: Headers, key: str | None) -> None:
    """Demand the key, if there is one, and refuse other sites' pages in the user's browser."""
    if key and not _carries(headers.get(b"authorization", b""), key):
        raise RequestError("this service needs its API key", 401, "unauthorized")
    if not key and _may_be_rebound(scope, headers):
        message = "without an API key, a browser must call this service as localhost or by its IP address"
        raise RequestError(message, 403, "forbidden")
    if b"origin" in headers and not _is_own_page(headers):
        raise RequestError("other sites' pages may not call this service", 403, "forbidden")


def _carries(authorization: bytes, key: str) -> bool:
    scheme, _, credentials = authorization.partition(b" ")
    offered = [credentials.strip()]
    if scheme.lower() == b"basic":
        try:
            offered = base64.b64decode(offered[0]).split(b":", 1)  # as the user name or the password
        except ValueError:
            return False
    return any(hmac.compare_digest(each, os.fsencode(key)) for each in offered)


def _is_own_page(headers: Headers) -> bool:
    # The browser's own word serves behind a proxy that rewrites `Host`. No page can set that header.
    return headers.get(b"sec-fetch-site") == b"same-origin" or (
        headers[b"origin"].partition(b"://")[2] == headers.get(b"host")
    )


def _may_be_rebound(scope: Scope, headers: Headers) -> bool:
    """Any site can point its own name at this machine, and its pages then pass for the service's own."""
    if b"origin" not in headers:  # which a browser leaves out only when it reads
        if not headers.get(b"user-agent", b"").startswith(b"Mozilla/"):
            return False
        arrived_at = _address((scope.get("server") or [""])[0])
        if not (arrived_at and arrived_at.is_loopback):
            return False
    try:
        name = urlsplit(f"//{headers.get(b'host', b'').decode()}").hostname or ""
    except ValueError:
        return True
    return not (name == "localhost" or _address(name))


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None
