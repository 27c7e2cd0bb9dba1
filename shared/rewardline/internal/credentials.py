"""Keep the secrets in URLs and configs out of reasons, logs, trackers and reports."""

import re
from typing import Any

MASK = "***"

_MASKED_URL = re.compile(r"://\*{3}@|://\S+=\*{3}")
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_PARAMETER = re.compile(
    r"([?&;][\w.-]{0,40}(?:key|token|secret|password|passwd|pwd|auth|sig|signature|credential)s?=)[^&\s'\"]+",
    re.IGNORECASE,
)
_SECRET_KEY = re.compile(
    r"(^|[._-])(token|(api|access|secret)[_-]?key|secret|password|authorization)$", re.IGNORECASE
)
# Every value is masked, since a service may call its key anything.
_QUERY_VALUE = re.compile(r"([?&#][^=&#\s]*=)[^&#\s]+")
_URL = re.compile(r"://\S+")


def hide_credentials(text: str) -> str:
    """Replace the user, password and secret-looking parameters of any URL."""
    if "://" in text:
        text = _USER_INFO.sub(f"{MASK}@", text)
    # `requests` prints a URL's path and query without its scheme.
    return _SECRET_PARAMETER.sub(rf"\1{MASK}", text) if "?" in text else text


def mask_settings(value: Any, key: str = "") -> Any:
    """A config, or its value at `key`, with the secrets at any depth replaced."""
    match value:
        case str() if _SECRET_KEY.search(key):
            return MASK
        case str():
            return _URL.sub(lambda url: _QUERY_VALUE.sub(rf"\1{MASK}", url[0]), hide_credentials(value))
        case list():
            return [mask_settings(item, key) for item in value]
        case dict():
            return {name: mask_settings(item, str(name)) for name, item in value.items()}
    return value


def find_masked(value: Any, key: str = "") -> str | None:
    """The dotted key of the first setting in which `mask_settings` has replaced something."""
    if isinstance(value, str):
        is_masked = _SECRET_KEY.search(key) and value == MASK
        return key if is_masked or _MASKED_URL.search(value) else None
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    found = (find_masked(item, f"{key}.{name}".lstrip(".")) for name, item in items)
    return next(filter(None, found), None)
