"""A calculator agent on the `openai` client. It takes the messages that `demo.py` writes as prompts."""

import json

from openai import OpenAI
from tools import calculator

SCHEMA = {"properties": {"expression": {"type": "string"}}, "required": ["expression"], "type": "object"}
FUNCTION = {"name": "calculator", "description": "Add, subtract or multiply.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]


def solve(base_url, api_key, prompt, **row):
    client, messages = OpenAI(base_url=base_url, api_key=api_key), list(prompt)
    for _ in range(2):
        reply = client.chat.completions.create(model="any", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply)
        for call in reply.tool_calls:
            try:
                result = calculator(**json.loads(call.function.arguments))
            except (TypeError, ValueError) as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
    return reply.content
