"""A LangGraph supervisor with one worker."""

import os

import library
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph_supervisor import create_supervisor
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument(tracer_provider=library.tracer_provider())
model = ChatOpenAI(model="asked-model", base_url=f"{library.MODEL_URL}/v1", max_retries=0)
clerk = create_agent(model, [library.cancel_hold], system_prompt=library.CLERK_PROMPT, name="clerk")
supervisor = create_supervisor(
    [clerk],
    model=model,
    prompt="You run a library's front desk.",
    output_mode=os.environ.get("OUTPUT_MODE", "last_message"),
).compile()

for request in library.REQUESTS:
    supervisor.invoke({"messages": [{"role": "user", "content": request}]})
