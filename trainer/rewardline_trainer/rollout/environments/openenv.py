"""An episode on an OpenEnv server, which is one WebSocket."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from rewardline.completion.calls import ToolCall
from rewardline.completion.tools import read_tools
from rewardline.internal.json_text import encode
from rewardline_trainer.environment_config import OpenEnvConfig
from rewardline_trainer.outage import Outage
from rewardline_trainer.rollout.environments.interface import Opening, Reply, failure
from rewardline_trainer.rollout.environments.tools import as_text

MAX_FRAME_BYTES = 64 << 20
RETRY_SECONDS = 0.05
POLICY_FAULTS = ("execution_error", "invalid_args", "tool_not_found")
"""The `error_type`s of a tool that are the policy's fault. Any other is the server's."""


class _Refused(Outage):
    def __init__(self, error: dict[str, Any]) -> None:
        self.code, self.message = error.get("code"), error.get("message")
        self.errors: list[dict[str, Any]] = error.get("errors") or []
        super().__init__(f"the server answered {self.code}: {self.message} {self.errors or ''}".strip())


@dataclass
class Sessions:
    """The sessions that this process has open on one server."""

    open: int = 0
    last_busy: float = 0.0
    """When the server last refused an episode while we had sessions open."""
    retry_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Only one episode at a time retries a full server."""


class OpenEnvEnvironment:
    def __init__(self, config: OpenEnvConfig, sessions: Sessions) -> None:
        self._config, self._sessions = config, sessions
        self._socket: ClientConnection | None = None

    async def wait_for_capacity(self) -> None:
        """Wait as long as our own episodes fill the server, but only `timeout` seconds if others' do."""
        deadline = time.monotonic() + self._config.timeout
        if not self._sessions.retry_lock.locked() and await self._connect():
            return
        async with self._sessions.retry_lock:
            while not await self._connect():
                if self._sessions.open:
                    self._sessions.last_busy = time.monotonic()
                if time.monotonic() > max(deadline, self._sessions.last_busy + self._config.timeout):
                    raise Outage("the server stays full; raise its max_concurrent_envs")
                await asyncio.sleep(RETRY_SECONDS)

    async def reset(self, row: dict[str, Any], seed: int) -> Opening:
        """The episodes of a group have one seed, and so one task, unless the row brings its own."""
        answer = await self._ask("reset", {"seed": seed} | row)
        if self._config.text_field:
            return Opening(f"\n\n{self._shown(answer['observation'])}".rstrip())
        listed = (await self._ask("step", {"type": "list_tools"}))["observation"].get("tools")
        if not listed:
            raise Outage("the server lists no tools; set environment.text_field")
        shown = self._shown(answer["observation"])
        return Opening(f"\n\n{shown}".rstrip(), [tool.for_chat() for tool in read_tools(listed)])

    async def step(self, action: ToolCall | str) -> Reply:
        if isinstance(action, ToolCall):
            return await self._call(action)
        try:
            answer = await self._ask("step", self._config.action | {str(self._config.text_field): action})
        except _Refused as refusal:
            if refusal.errors and all(map(self._is_about_the_text, refusal.errors)):
                return failure("; ".join(error["msg"] for error in refusal.errors))
            raise
        return Reply(
            self._shown(answer["observation"]), answer.get("reward") or 0.0, bool(answer.get("done"))
        )

    async def final_reward(self) -> float | None:
        return 0.0  # so that an episode without a single call has a score too

    async def close(self) -> None:
        if socket := self._socket:
            self._socket = None
            self._sessions.open -= 1
            await _hang_up(socket)

    async def _connect(self) -> bool:
        """Whether the server gave us a session."""
        async with asyncio.timeout(self._config.timeout):
            # No pings: a server whose environment blocks its loop would miss them.
            socket = await connect(self._config.url, max_size=MAX_FRAME_BYTES, ping_interval=None, proxy=None)
            try:
                await _exchange(socket, {"type": "state"})
            except _Refused as refusal:
                if refusal.code == "CAPACITY_REACHED":
                    await _hang_up(socket)
                    return False
                # An environment may have no state before its reset.
                if refusal.code != "EXECUTION_ERROR":
                    await _hang_up(socket)
                    raise
            except BaseException:
                socket.transport.abort()
                raise
        self._socket = socket
        self._sessions.open += 1
        return True

    async def _call(self, call: ToolCall) -> Reply:
        answer = await self._ask(
            "step", {"type": "call_tool", "tool_name": call.name, "arguments": call.arguments}
        )
        observation = answer["observation"]
        reward, done = answer.get("reward") or 0.0, bool(answer.get("done"))
        if error := observation.get("error"):
            if error["error_type"] not in POLICY_FAULTS:
                raise Outage(f"{call.name} gave {error['error_type']}: {error['message']}")
            return Reply(f"Error: {error['message']}", reward, done, failed=True)
        result = observation.get("result")
        is_mcp = isinstance(result, dict) and isinstance(result.get("content"), list)
        return Reply(as_text(result["content"] if is_mcp else result), reward, done)

    async def _ask(self, kind: str, data: dict[str, Any]) -> Any:
        assert self._socket is not None
        return await _exchange(self._socket, {"type": kind, "data": data})

    def _shown(self, observation: dict[str, Any]) -> str:
        if name := self._config.observation_field:
            if name not in observation:
                raise Outage(f"the observation has no {name!r}; it has {', '.join(observation)}")
            return as_text(observation[name])
        fields = {
            name: value for name, value in observation.items() if name not in ("metadata", "reward", "done")
        }
        return as_text(fields if len(fields) > 1 else next(iter(fields.values()), None))

    def _is_about_the_text(self, error: dict[str, Any]) -> bool:
        """The policy's text broke a rule of its field. Any other invalid action is the config's fault."""
        return error.get("loc") == [self._config.text_field] and error.get("type") != "extra_forbidden"


async def _exchange(socket: ClientConnection, frame: dict[str, Any]) -> Any:
    with suppress(ConnectionClosed):  # a server that refuses a session says why, and closes at once
        await socket.send(encode(frame).decode())
    answer = json.loads(await socket.recv())
    if answer["type"] == "error":
        raise _Refused(answer["data"])
    return answer["data"]


async def _hang_up(socket: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        await socket.send(json.dumps({"type": "close"}))
    await socket.close()
