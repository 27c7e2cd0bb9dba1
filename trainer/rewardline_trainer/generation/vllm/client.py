"""A vLLM server: its routes, its failures, and whether it was started as training needs."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
from anyio.from_thread import BlockingPortal
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_exponential

from rewardline import ConfigError, RewardlineError
from rewardline_trainer.generation.vllm.settings import REQUIRED, flag

_HINT = "`rewardline vllm CONFIG` starts it with the right flags"


class VllmUnavailable(RewardlineError):
    """The server is down or overloaded, so trying again may help."""


class VllmServer:
    def __init__(self, url: str, timeout: float, section: str, portal: BlockingPortal) -> None:
        """`section` is the part of the config that describes the server."""
        self.portal, self._timeout, self._section = portal, timeout, section
        self.url = httpx.URL(url).copy_with(userinfo=b"")
        key = os.environ.get("VLLM_API_KEY")
        self._http = httpx.AsyncClient(
            base_url=url,
            headers={"authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=30),
            # An idle connection that the server closes just as it is used would look like the server's death.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            trust_env=False,
        )

    def call(self, path: str, body: Any = None, method: str = "POST", retry_seconds: float = 0) -> Any:
        return self.portal.call(self.send, path, body, method, retry_seconds)

    async def send(self, path: str, body: Any = None, method: str = "POST", retry_seconds: float = 0) -> Any:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(VllmUnavailable),
            wait=wait_exponential(0.25, max=2),
            stop=stop_after_delay(retry_seconds),
            reraise=True,
        )
        return await retrying(self._send_once, path, body, method)

    async def _send_once(self, path: str, body: Any, method: str) -> Any:
        route = path.partition("?")[0]
        try:
            response = await self._http.request(method, path, json=body)
        except httpx.ReadTimeout:
            raise VllmUnavailable(
                f"vLLM at {self.url} gave no answer to {route} in {self._timeout:g} s ({self._section}.timeout)"
            ) from None
        except httpx.TransportError as error:
            raise VllmUnavailable(
                f"vLLM at {self.url} is not answering ({str(error) or type(error).__name__}); see its log"
            ) from None
        if response.status_code == 404 and route == "/server_info":
            raise ConfigError(
                f"vLLM must run with VLLM_SERVER_DEV_MODE=1 to take weights; {_HINT}", "generator.url"
            )
        if not response.is_success:
            is_transient = response.is_server_error or response.status_code == 429
            raise (VllmUnavailable if is_transient else RewardlineError)(
                f"vLLM at {self.url} answered {route} with {response.status_code}: {response.text[:500]}"
            )
        try:
            return response.json() if response.content else None
        except ValueError:
            raise RewardlineError(f"{self.url} is no vLLM server: {route} did not give JSON") from None

    def wait_until_up(self, seconds: float, announce: Callable[[str], None]) -> None:
        try:
            try:
                self.call("/health", method="GET")
            except VllmUnavailable:
                announce(f"Waiting for vLLM at {self.url}; {_HINT}")
                self.call("/health", method="GET", retry_seconds=seconds)
        except RewardlineError as error:
            raise ConfigError(f"{error}. {_HINT}", "generator.url") from None

    @cached_property
    def max_model_len(self) -> int:
        return int(self._settings()["model_config"]["max_model_len"])

    def _settings(self) -> Any:
        return self.call("/server_info?config_format=json", method="GET")["vllm_config"]

    def check(self, model_name: str, dtype: str, lengths: range, transport: str, on_gpu: bool) -> str:
        """Raise an error that names every wrong setting, or else return the transport for weights.

        `lengths` holds the values of `max_model_len` that will do.
        """
        info = self._settings()
        model, problems = info["model_config"], []

        def need(name: str, value: Any, found: Any) -> None:
            problems.append(f"{flag(name, value)} (it has {found})")

        for name in ("logprobs_mode", "generation_config"):
            if model[name] != REQUIRED[name]:
                need(name, REQUIRED[name], model[name])
        if (found := model["dtype"].removeprefix("torch.")) != dtype:
            need("dtype", dtype, found)
        if dtype != "float32" and (model["hf_overrides"] or {}).get("head_dtype") != "float32":
            need("hf_overrides", REQUIRED["hf_overrides"], "a rounded output head")
        if model["max_model_len"] not in lengths:
            need("max_model_len", lengths.start, model["max_model_len"])
        problems += [
            f"no --{name.replace('_', '-')}"
            for name in ("quantization", "override_generation_config")
            if model[name]
        ]
        # Weights of another shape would crash the server, and the model's name is all that can be compared.
        names = (Path(model[key]).resolve() for key in ("model", "served_model_name"))
        if Path(model_name).resolve() not in names:
            served = flag("served_model_name", model_name)
            problems.append(
                f"the model {model_name} (it has {model['served_model_name']}; for a copy, add {served})"
            )

        offered = (info["weight_transfer_config"] or {}).get("backend")
        if transport == "auto":
            transport = offered if on_gpu and offered in ("nccl", "ipc") else "folder"
        if transport not in ("folder", offered):
            need("weight_transfer_config", {"backend": transport}, offered or "none")
        if problems:
            listed = "".join(f"\n  {problem}" for problem in problems)
            raise ConfigError(f"vLLM at {self.url} needs:{listed}\n{_HINT}", "generator.url")
        return transport
