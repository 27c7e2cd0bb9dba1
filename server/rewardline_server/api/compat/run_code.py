"""SandboxFusion's `POST /run_code`, for Python, on the sandbox of the `code` reward."""

import asyncio
import base64
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from fastapi import APIRouter
from pydantic import AfterValidator, Base64Bytes, BaseModel, Field, TypeAdapter, model_validator

from rewardline_server.api.request import ServiceRequest
from rewardline_server.api.routing import ServiceRoute
from rewardline_server.config import ServiceConfig
from rewardline_server.rewards.code.reward import Code
from rewardline_server.sandbox import scratch
from rewardline_server.sandbox.errors import SandboxError
from rewardline_server.sandbox.launcher import Launcher
from rewardline_server.sandbox.limits import Budget
from rewardline_server.sandbox.runs import Sandbox, ScriptRun

MAX_FILES = 100
MIN_MEMORY_MB = 64

router = APIRouter(route_class=ServiceRoute)
_CODE = TypeAdapter(Code)


def _is_inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or not name.isprintable():
        raise ValueError("a file's path must be relative, and stay inside the working folder")
    return name


_Path = Annotated[str, Field(max_length=255), AfterValidator(_is_inside)]


class RunCodeRequest(BaseModel):
    code: str
    language: Literal["python"]
    stdin: str | None = None
    run_timeout: float = Field(10, gt=0, description="Seconds, up to the `time_limit` of `code`.")
    memory_limit_mb: int = Field(-1, alias="memory_limit_MB", description="Up to the `memory_mb` of `code`.")
    files: dict[_Path, Base64Bytes | None] = Field({}, max_length=MAX_FILES)
    fetch_files: list[_Path] = Field([], max_length=MAX_FILES)

    @model_validator(mode="after")
    def _files_fit(self) -> Self:
        if sum(len(content or b"") for content in self.files.values()) > scratch.MAX_BYTES:
            raise ValueError(f"`files` may hold {scratch.MAX_BYTES >> 20} MB")
        return self


class RunResult(BaseModel):
    status: Literal["Finished", "Error", "TimeLimitExceeded"]
    execution_time: float
    return_code: int | None
    stdout: str
    stderr: str


class RunCodeResponse(BaseModel):
    status: Literal["Success", "Failed", "SandboxError"]
    message: str = ""
    compile_result: None = None
    run_result: RunResult | None = None
    executor_pod_name: None = None
    files: dict[str, str] = {}


@router.post("/run_code")
async def run_code(body: RunCodeRequest, request: ServiceRequest) -> RunCodeResponse:
    """Run a Python program in the sandbox. A failure, the program's or the sandbox's, is in `status`."""
    service, abandoned = request.service, threading.Event()
    held = await service.queues.acquire(1, "run_code")
    try:
        run = _threads(service.config.workers).submit(_run, body, _settings(service.config), abandoned)
        return await asyncio.wrap_future(run)
    except (SandboxError, OSError) as error:
        request.log_fields |= {"errors": 1, "reason": str(error)}
        return RunCodeResponse(status="SandboxError", message=str(error))
    finally:
        abandoned.set()
        service.queues.release(held, "run_code")


def _settings(config: ServiceConfig) -> Code:
    spec = config.rewards.get("code")
    return _CODE.validate_python(spec.params if spec and spec.type == "code" else {})


def _run(body: RunCodeRequest, settings: Code, abandoned: threading.Event) -> RunCodeResponse:
    seconds = min(body.run_timeout, settings.time_limit)
    wanted_mb = max(MIN_MEMORY_MB, body.memory_limit_mb) if body.memory_limit_mb > 0 else settings.memory_mb
    files = {name: content for name, content in body.files.items() if content is not None}
    launcher = _launcher(threading.get_ident(), settings.sandbox != "none", settings.packages)
    sandbox = Sandbox(launcher, Budget(seconds, 2 * seconds, abandoned), min(wanted_mb, settings.memory_mb))
    started = time.monotonic()
    try:
        run = sandbox.run_ungraded(body.code, body.stdin or "", files, body.fetch_files)
    except SandboxError:
        _launcher.cache_clear()  # its fork server may have been killed
        raise
    result = _describe(run, time.monotonic() - started)
    if result.return_code != 0:
        sandbox.check_disk(result.stderr)
    return RunCodeResponse(
        status="Success" if result.return_code == 0 else "Failed",
        run_result=result,
        files={name: base64.b64encode(content).decode() for name, content in run.files.items()},
    )


def _describe(run: ScriptRun, seconds: float) -> RunResult:
    timed_out = run.exceeded is not None and run.exceeded.verdict == "time"
    stopped = f"\nStopped: {run.exceeded.message}" if run.exceeded and not timed_out else ""
    return RunResult(
        status="TimeLimitExceeded" if timed_out else "Finished",
        execution_time=seconds,
        return_code=None if timed_out else run.exit_code or int(bool(stopped)),
        stdout=run.stdout.decode(errors="replace"),
        stderr=run.stderr.decode(errors="replace") + stopped,
    )


@cache
def _threads(count: int) -> ThreadPoolExecutor:
    """They only wait on the sandbox's processes."""
    return ThreadPoolExecutor(count, "run_code")


@cache
def _launcher(thread: int, isolated: bool, packages: tuple[str, ...]) -> Launcher:
    """A launcher has one scratch folder, so each thread needs its own."""
    return Launcher(isolated, packages)
