"""Agents on conductor-python. It runs the scene that each line of its input names, and prints
what came of it. Its functions tell the mock at $MOCK_URL of each call."""

import json
import os
import sys

import agents as openai_agents
import requests
from conductor.ai.agents import Agent, AgentRuntime, ToolContext, agent_tool, tool
from conductor.ai.agents.exceptions import AgentAPIError
from pydantic import BaseModel

MODEL = "openai/gpt-6-luna"


def report(name, **arguments):
    requests.post(
        f"{os.environ['MOCK_URL']}/{name}", json=arguments, timeout=300
    ).raise_for_status()


@tool
def weather(city: str, context: ToolContext) -> dict:
    """Gives a city's weather."""
    report("weather", city=city, before=context.state.get("city"))
    context.state["city"] = city
    return {"celsius": 21}


@tool(approval_required=True)
def pay(amount: int) -> str:
    """Pays."""
    report("pay", amount=amount)
    return "paid"


def population(city: str) -> int:
    """Gives a city's population."""
    report("population", city=city)
    return 545_000


class Forecast(BaseModel):
    city: str
    celsius: int


def agent(name, **more):
    return Agent(name=name, model=MODEL, instructions=f"You are {name}.", **more)


forecaster = agent("forecaster", tools=[weather])


def told(result):
    return {
        "id": result.execution_id,
        "status": result.status,
        "finish": result.finish_reason,
        "output": result.output,
        "calls": result.tool_calls,
        "tokens": result.token_usage and result.token_usage.total_tokens,
        "parts": result.sub_results,
    }


def function(runtime):
    return told(runtime.run(forecaster, "Lisbon?"))


def subagent(runtime):
    return told(runtime.run(agent("planner", tools=[agent_tool(forecaster)]), "Plan a trip."))


def approval(runtime, approves=True):
    stream, asked = runtime.stream(agent("cashier", tools=[pay]), "Pay."), []
    for event in stream:
        if event.type == "waiting":
            asked.append([event.tool_name, event.args])
            report("asked")
            stream.approve() if approves else stream.reject("Too much.")
    return told(stream.get_result()) | {"asked": asked}


def refusal(runtime):
    return approval(runtime, approves=False)


def typed(runtime):
    result = runtime.run(agent("reporter", output_type=Forecast), "Lisbon?")
    return told(result)


def stream(runtime):
    events = runtime.stream(forecaster, "Lisbon?")
    return [[it.type, it.tool_name, it.args or it.result or it.output] for it in events]


def session(runtime):
    turns = [("ada", "I am Ada."), ("bo", "I am Bo."), ("ada", "Who am I?")]
    return [told(runtime.run(agent("host"), text, session_id=name)) for name, text in turns]


def pipeline(runtime):
    critics = agent("critics", agents=[agent("kind"), agent("harsh")], strategy="parallel")
    return told(runtime.run(agent("writer") >> critics, "Write."))


def openai(runtime):
    geographer = openai_agents.Agent(
        name="Geographer",
        instructions="You are geographer.",
        model="gpt-6-luna",
        tools=[openai_agents.function_tool(population)],
    )
    desk = openai_agents.Agent(
        name="Front desk", instructions="You are desk.", model="gpt-6-luna", handoffs=[geographer]
    )
    return told(runtime.run(desk, "How big is Lisbon?"))


def unsupported(runtime):
    try:
        return told(runtime.run(agent("debate", agents=[forecaster], strategy="swarm"), "Go."))
    except AgentAPIError as error:
        return str(error)


if __name__ == "__main__":
    with AgentRuntime() as runtime:
        for line in sys.stdin:
            print(json.dumps(globals()[line.strip()](runtime)), flush=True)
