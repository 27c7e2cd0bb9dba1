"""Programs in other languages, run by a SandboxFusion server. Their output is judged here."""

from typing import Any

from rewardline_server.remote.http_client import RemoteError, shared_client, with_path
from rewardline_server.sandbox.runs import SHOWN, TestResult

CONCURRENCY = 64
COMPILE_SECONDS = 20


async def run(
    url: str, program: str, language: str, stdin: str, seconds: float, memory_mb: int
) -> bytes | TestResult:
    """What the program wrote, or how it failed."""
    request = {
        "code": program,
        "language": language,
        "stdin": stdin,
        "compile_timeout": COMPILE_SECONDS,
        "run_timeout": seconds,
        "memory_limit_MB": memory_mb,
    }
    server = shared_client(with_path(url, "/run_code"), None, CONCURRENCY, None)
    reply = await server.post(request, COMPILE_SECONDS + seconds + 30)
    try:
        return _read(reply)
    except (LookupError, TypeError, AttributeError):
        raise RemoteError("the answer is not SandboxFusion's") from None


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
