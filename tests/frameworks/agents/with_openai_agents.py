"""The OpenAI Agents SDK: a front desk hands off to a clerk, whose tool is on an MCP server."""

import asyncio
import os
import sys
from pathlib import Path

import library
from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

# It replaces the SDK's own exporter, which would send traces to OpenAI.
OpenAIAgentsInstrumentor().instrument(
    tracer_provider=library.tracer_provider(), exclusive_processor=True
)


async def main():
    api = OpenAIChatCompletionsModel if os.environ.get("API") == "chat" else OpenAIResponsesModel
    model = api("asked-model", AsyncOpenAI(base_url=f"{library.MODEL_URL}/v1", max_retries=0))
    program = str(Path(__file__).with_name("holds_server.py"))
    command = {"command": sys.executable, "args": [program], "env": dict(os.environ)}
    async with MCPServerStdio(command, client_session_timeout_seconds=120) as server:
        clerk = Agent("clerk", instructions=library.CLERK_PROMPT, mcp_servers=[server], model=model)
        desk = Agent(
            "desk", instructions="You run a library's front desk.", handoffs=[clerk], model=model
        )
        for request in library.REQUESTS:
            await Runner.run(desk, request)


asyncio.run(main())
