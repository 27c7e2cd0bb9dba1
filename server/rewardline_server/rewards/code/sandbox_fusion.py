"""Programs in other languages, run by a SandboxFusion server. Their output is judged here."""

import asyncio
from typing import Any

import httpx

from rewardline_server.sandbox.launcher import SandboxError
from rewardline_server.sandbox.runs import SHOWN, Outcome

CONCURRENCY = 64
COMPILE_SECONDS = 20
TRIES = 3


class SandboxFusion:
    def __init__(self, url: str) -> None:
        self._url = url if url.rstrip("/").endswith("/run_code") else f"{url.rstrip('/')}/run_code"
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._http = httpx.AsyncClient(limits=httpx.Limits(max_connections=CONCURRENCY), trust_env=False)

    async def run(self, program: str, language: str, stdin: str, seconds: float, memory_mb: int) -> bytes | Outcome:
        """What the program wrote, or how it failed."""
        request = {
            "code": program,
            "language": language,
            "stdin": stdin,
            "compile_timeout": COMPILE_SECONDS,
            "run_timeout": seconds,
            "memory_limit_MB": memory_mb,
        }
        for attempt in range(TRIES):
            await asyncio.sleep(attempt / 2)
            try:
                async with self._slots:
                    response = await self._http.post(self._url, json=request, timeout=COMPILE_SECONDS + seconds + 30)
                return _read(response.raise_for_status().json())
            except httpx.HTTPStatusError as error:  # its own text would show the URL, which may hold a key
                cause = f"HTTP {error.response.status_code}"
            except (httpx.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
                cause = f"{type(error).__name__}: {str(error)[:SHOWN]}"
        raise SandboxError(f"SandboxFusion failed: {cause}")


def _read(reply: dict[str, Any]) -> bytes | Outcome:
    if reply["status"] not in ("Success", "Failed"):
        raise ValueError(reply.get("message") or reply["status"])
    for step in filter(None, (reply.get("compile_result"), reply.get("run_result"))):
        if step["status"] == "TimeLimitExceeded":
            return Outcome("time")
        if step["status"] != "Finished":
            raise ValueError(step.get("stderr") or step["status"])
        if step["return_code"]:
            return Outcome("exception", (step.get("stderr") or "")[-SHOWN:])
    return str(reply["run_result"]["stdout"] or "").encode(errors="replace")
