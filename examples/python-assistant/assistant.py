"""A general assistant. It answers plain questions itself, and hands equations to a calculator."""

import math
import os
import sys

from conductor.ai.agents import Agent, AgentRuntime, agent_tool, tool

MODEL = os.environ.get("MODEL", "openai/gpt-6-luna")


@tool
def sum_numbers(a: float, b: float) -> float:
    """Adds a and b."""
    return a + b


@tool
def subtract_numbers(a: float, b: float) -> float:
    """Takes b from a."""
    return a - b


@tool
def multiply_numbers(a: float, b: float) -> float:
    """Multiplies a by b."""
    return a * b


@tool
def divide_numbers(a: float, b: float) -> float:
    """Divides a by b."""
    return a / b


@tool
def power(a: float, b: float) -> float:
    """Raises a to the power b."""
    return math.pow(a, b)


@tool
def square_root(a: float) -> float:
    """Gives the square root of a."""
    return math.sqrt(a)


calculator = Agent(
    name="calculator",
    model=MODEL,
    instructions="You are a calculator. Use a tool for every operation, then state the result.",
    tools=[sum_numbers, subtract_numbers, multiply_numbers, divide_numbers, power, square_root],
)

assistant = Agent(
    name="general_assistant",
    model=MODEL,
    instructions="You are a general assistant. Answer plain questions yourself, briefly. "
    "Never do arithmetic yourself: hand it to the calculator.",
    tools=[agent_tool(calculator, description="Works out sums and solves equations, exactly")],
    metadata={"budget": {"usd": 0.10, "model_calls": 30}},
)

if __name__ == "__main__":
    with AgentRuntime() as runtime:
        for question in sys.argv[1:]:
            result = runtime.run(assistant, question)
            if not result.is_success:
                sys.exit(result.error)
            print(result.output["result"])
