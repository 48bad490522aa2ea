"""A LangGraph agent. It doesn't know the sidecar.

pip install langgraph langchain-openai
sidecar up --upstream https://api.openai.com
OPENAI_BASE_URL=http://127.0.0.1:4318/agents/office/v1 python examples/proxy_langgraph.py
"""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def book_room(room: str) -> str:
    """Book a meeting room."""
    return f"Error: permission denied: only managers can book {room}"


def build(model):
    def think(state):
        prompt = [("system", "You book meeting rooms."), *state["messages"]]
        return {"messages": [model.bind_tools([book_room]).invoke(prompt)]}

    graph = StateGraph(MessagesState)
    graph.add_node("think", think).add_node("tools", ToolNode([book_room]))
    graph.add_edge(START, "think").add_edge("tools", "think")
    return graph.add_conditional_edges("think", tools_condition).compile()


if __name__ == "__main__":
    state = build(ChatOpenAI(model="gpt-4.1-mini")).invoke({"messages": "Book the Oak room."})
    print(state["messages"][-1].text)
