import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.harness import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def free_url():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"http://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def running(command, url, **popen):
    def is_up():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    with subprocess.Popen(command, start_new_session=True, **popen) as process:
        try:
            wait_until(is_up, 400)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def vllm_serve(model, *arguments, **popen):
    url = free_url()
    flags = ["--host=127.0.0.1", f"--port={httpx.URL(url).port}", "--enforce-eager", "--dtype=float32"]
    command = [
        Path(sys.executable).with_name("vllm"),
        "serve",
        model,
        *flags,
        "--max-model-len=512",
        *arguments,
    ]
    with running(command, url, **popen):
        yield url
