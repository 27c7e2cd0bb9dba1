"""Programs in other languages, run by a SandboxFusion server. Their output is judged here."""

import asyncio
from typing import Any

from rewardline_server.remote.http_client import RemoteError, shared_client, with_path
from rewardline_server.sandbox.runs import SHOWN, TestResult

CONCURRENCY = 64
COMPILE_SECONDS = 20

_ITS_NAMES = {"javascript": "nodejs", "r": "R"}


async def run(
    url: str, program: str, language: str, inputs: list[str], seconds: float
) -> list[bytes | TestResult]:
    """Return the program's output, or its failure, for each input."""
    # No memory limit is sent: the server applies it to address space, where Java, Node and rustc cannot start.
    request = {
        "code": program,
        "language": _ITS_NAMES.get(language, language),
        "compile_timeout": COMPILE_SECONDS,
        "run_timeout": seconds,
    }
    server = shared_client(with_path(url, "/run_code"), None, CONCURRENCY, None)
    posts = (server.post(request | {"stdin": stdin}, COMPILE_SECONDS + seconds + 30) for stdin in inputs)
    runs = []
    for reply in await asyncio.gather(*posts, return_exceptions=True):
        if isinstance(reply, BaseException):
            raise reply
        try:
            runs.append(_read(reply))
        except (LookupError, TypeError, AttributeError):
            raise RemoteError("the answer is not SandboxFusion's") from None
    return runs


def _read(reply: dict[str, Any]) -> bytes | TestResult:
    if reply["status"] not in ("Success", "Failed"):
        raise RemoteError(f"SandboxFusion failed: {reply.get('message') or reply['status']}")
    for step in filter(None, (reply.get("compile_result"), reply.get("run_result"))):
        if step["status"] == "TimeLimitExceeded":
            return TestResult("time")
        if step["status"] != "Finished":
            raise RemoteError(f"SandboxFusion failed: {step.get('stderr') or step['status']}")
        if step["return_code"]:
            return TestResult("exception", (step.get("stderr") or "")[-SHOWN:])
    return str(reply["run_result"]["stdout"] or "").encode(errors="replace")
