"""Reads the tools that a policy was offered, in the forms of OpenAI, Anthropic, MCP and BFCL."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rewardline.completion.literals import strict_json

Schemas = Mapping[str, Mapping[str, Any]]
"""The JSON Schema of each tool's arguments, by the tool's name."""

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_PYTHON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}  # as BFCL writes them


class Tool(NamedTuple):
    name: str
    description: str | None
    parameters: Mapping[str, Any]
    """The schema of its arguments, as it was given."""

    @property
    def json_schema(self) -> dict[str, Any]:
        """`parameters`, with JSON Schema's names in place of Python's."""
        return dict(_with_json_types(self.parameters))

    def for_chat(self) -> dict[str, Any]:
        """The tool as the chat API and chat templates take it."""
        described = {} if self.description is None else {"description": self.description}
        function = {"name": self.name, **described, "parameters": self.json_schema}
        return {"type": "function", "function": function}


def read_tools(tools: Any) -> list[Tool]:
    """Reads a list of tools, or its JSON text. Raises `ValueError`."""
    if isinstance(tools, str):
        tools = strict_json(tools)
    if not isinstance(tools, list | tuple):
        raise ValueError("it is not a list")
    return [read_tool(tool) for tool in tools]


def read_tool(tool: Any) -> Tool:
    """Reads a tool's definition, or its bare name. Raises `ValueError`."""
    if isinstance(tool, str):
        return Tool(tool, None, {})
    if not isinstance(tool, dict):
        raise ValueError("a tool is an object with a `name`")
    tool = next((tool[key] for key in ("function", "custom") if isinstance(tool.get(key), dict)), tool)
    name = tool.get("name") or tool.get("type")  # a hosted tool, such as web_search, has only a type
    if not isinstance(name, str) or name == "function":
        raise ValueError("a tool is an object with a `name`")
    schema: Any = next((tool[key] for key in _SCHEMA_KEYS if tool.get(key)), {})
    schema = strict_json(schema) if isinstance(schema, str) else schema
    if not isinstance(schema, dict):
        raise ValueError(f"the parameters of {name!r:.100} are not an object")
    return Tool(name, tool.get("description"), schema)


def tool_schemas(tools: Any) -> Schemas:
    """Each tool's `parameters`, by its name. Raises `ValueError`."""
    return {tool.name: tool.parameters for tool in read_tools(tools)}


def _with_json_types(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    converted = {
        key: value if key in ("const", "default") and "type" in schema else _with_json_types(value)
        for key, value in schema.items()
    }
    if (kind := schema.get("type")) == "any":
        del converted["type"]
    elif isinstance(kind, str):
        converted["type"] = _PYTHON_TYPES.get(kind, kind)
    return converted
