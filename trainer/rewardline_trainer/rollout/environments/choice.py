"""Turn an environment's config into a factory, which is called once for each episode."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from anyio.from_thread import BlockingPortal

from rewardline import ConfigError
from rewardline.internal.plugins import Plugin
from rewardline.internal.validation import within
from rewardline_trainer.environment_config import (
    AgentConfig,
    EnvironmentConfig,
    OpenEnvConfig,
    TextConfig,
    ToolsConfig,
)
from rewardline_trainer.rollout.environments.agent.environment import AgentEnvironment
from rewardline_trainer.rollout.environments.interface import Environment
from rewardline_trainer.rollout.environments.openenv import OpenEnvEnvironment, Sessions
from rewardline_trainer.rollout.environments.python_tool import RemoteSandbox
from rewardline_trainer.rollout.environments.text import TextEnvironment
from rewardline_trainer.rollout.environments.tools import Tool, ToolEnvironment, TrlEnvironment

EnvironmentFactory = Callable[[], Environment | AgentEnvironment]


def choose_environment(
    config: EnvironmentConfig, service_url: str, portal: BlockingPortal, stack: ExitStack
) -> EnvironmentFactory:
    if isinstance(config, AgentConfig):
        agent = AgentEnvironment(config, portal, stack)
        return lambda: agent
    if isinstance(config, OpenEnvConfig):
        return partial(OpenEnvEnvironment, config, Sessions())
    if isinstance(config, ToolsConfig):
        tools: dict[str, Tool] = {}
        for index, entry in enumerate(config.tools):
            with within(f"environment.tools[{index}]"):
                if entry == "python":
                    sandbox = RemoteSandbox(service_url, config.timeout)
                    stack.callback(portal.call, sandbox.aclose)
                    portal.call(sandbox.check)
                function = sandbox.python if entry == "python" else Plugin.parse(entry).load_target()
                name = entry.rpartition(":")[2]
                if name in tools:
                    raise ConfigError(f"two tools are named {name!r}")
                try:
                    tools[name] = Tool.of(name, function)
                except (TypeError, RuntimeError) as error:  # pydantic's, for a type that JSON cannot hold
                    raise ConfigError(f"{name} has no JSON Schema: {str(error).splitlines()[0]}") from None
        return partial(ToolEnvironment, tools)
    with within("environment.factory"):
        factory = Plugin.parse(config.factory).load_target()
    return partial(TextEnvironment if isinstance(config, TextConfig) else TrlEnvironment, factory)


def has_tools(config: EnvironmentConfig) -> bool:
    """Whether the template must show tools. An agent's is checked when the agent first offers some."""
    if isinstance(config, OpenEnvConfig):
        return not config.text_field
    return not isinstance(config, TextConfig | AgentConfig)
