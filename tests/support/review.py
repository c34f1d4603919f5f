"""examples/proposal-review, registered, with its three model calls answered by the mock."""

import json

from support.client import Client, Json, task
from support.definitions import unique
from support.mock import Mock, openai
from support.server import EXAMPLES

PROPOSAL = "Move the archive to a hosted service."
FINDINGS = {
    "security": {"level": "serious", "concerns": ["The archive holds addresses."]},
    "budget": {"level": "minor", "concerns": ["Storage is paid by the month."]},
}
ADVICE = {"recommendation": "Go ahead with a pilot.", "conditions": ["Remove the addresses."]}
# How each call's system prompt begins.
PROMPTS = {
    "security": "You review the security side",
    "budget": "You review the budget side",
    "advice": "You chair the panel",
}


def example(name: str) -> Json:
    return json.loads((EXAMPLES / "proposal-review" / f"{name}.json").read_text())


class Review:
    def __init__(self, client: Client, mock: Mock) -> None:
        self.client = client
        self.review_id = unique("review")
        said = {**FINDINGS, "advice": ADVICE}
        self.models = {
            name: mock.model(openai(said[name]), contains=PROMPTS[name]) for name in said
        }
        client.api("POST", "/metadata/taskdefs", example("task-defs"))
        client.register(*map(example, ("security-reviewer", "budget-reviewer", "proposal-review")))

    def start(self, **inputs: str) -> str:
        usual = {"proposal": PROPOSAL, "reviewId": self.review_id}
        return self.client.start("proposal_review", usual | inputs)

    def calls(self) -> dict[str, int]:
        return {name: len(route.calls) for name, route in self.models.items()}


def reviewer_runs(run: Json) -> list[str]:
    """The ids of the runs that the job delegated to."""
    return [task(run, ref)["outputData"]["taskId"] for ref in FINDINGS]
