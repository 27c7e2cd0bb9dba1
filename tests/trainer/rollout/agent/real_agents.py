"""Agents as their authors would write them. None knows of Rewardline. As a script it is the Anthropic one."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}


def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    return a + b


def streaming(base_url, api_key, prompt):
    from openai import OpenAI
    from openai.lib.streaming.chat import ChatCompletionStreamState

    client = OpenAI(base_url=base_url, api_key=api_key)
    tools = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
    messages = [{"role": "user", "content": prompt}]
    for _ in range(3):
        state = ChatCompletionStreamState()
        for chunk in client.chat.completions.create(model="any", messages=messages, tools=tools, stream=True):
            state.handle_chunk(chunk)
        message = state.current_completion_snapshot.choices[0].message
        messages.append(message)
        for call in message.tool_calls or []:
            result = add(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
        if not message.tool_calls:
            messages.append({"role": "user", "content": "b"})


async def compacting(base_url, api_key, prompt):
    """Twice replaces its history with a summary. Its reward is the number of replies that say `a`."""
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=base_url, api_key=api_key) as client:
        replies, summary = [], ""
        for _ in range(3):
            reply = await client.responses.create(model="any", input=f"{prompt} {summary}")
            summarised = await client.responses.create(model="any", input="b", previous_response_id=reply.id)
            summary = f"3 {summarised.output_text}"
            replies += [reply.output_text, summarised.output_text]
    return sum("a" in reply.split() for reply in replies)


async def openai_agents(base_url, api_key, prompt):
    from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool
    from openai import AsyncOpenAI

    model = OpenAIResponsesModel("any", AsyncOpenAI(base_url=base_url, api_key=api_key))
    agent = Agent(name="adder", instructions="b", tools=[function_tool(add)], model=model)
    run = Runner.run_streamed(agent, prompt, max_turns=4, run_config=RunConfig(tracing_disabled=True))
    async for _ in run.stream_events():
        pass
    return run.final_output


async def pydantic_ai(base_url, api_key, prompt):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("any", provider=OpenAIProvider(base_url=base_url, api_key=api_key))
    return (await Agent(model, instructions="b", tools=[add]).run(prompt)).output


def main():
    from anthropic import Anthropic

    client, messages = Anthropic(), [{"role": "user", "content": json.load(sys.stdin)["prompt"]}]
    for _ in range(3):
        tools = [{"name": "add", "input_schema": SCHEMA}]
        reply = client.messages.create(model="any", max_tokens=1024, messages=messages, tools=tools)
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": json.dumps(block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results or "b"},
        ]


if __name__ == "__main__":
    main()
