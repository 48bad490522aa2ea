"""An OpenAI Agents SDK program with a handoff and an agent as a tool. It doesn't know the sidecar.

pip install openai-agents
sidecar up --upstream https://api.openai.com
OPENAI_BASE_URL=http://127.0.0.1:4318/agents/office/v1 python examples/proxy_openai_agents.py
"""

from agents import Agent, Runner, function_tool


@function_tool
def book_room(room: str) -> str:
    """Book a meeting room."""
    return f"Error: permission denied: only managers can book {room}"


scout = Agent(name="scout", instructions="You suggest one meeting room.")
booker = Agent(
    name="booker",
    instructions="You book meeting rooms.",
    tools=[scout.as_tool("suggest_room", "Suggests a room."), book_room],
)
desk = Agent(name="desk", instructions="You pass requests to the right agent.", handoffs=[booker])

if __name__ == "__main__":
    print(Runner.run_sync(desk, "Book a room for six people.").final_output)
