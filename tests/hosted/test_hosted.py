"""Paid calls to real providers."""

from support.models import IMAGE, agent, llm_call, output_of

# The code is in the second locker, which only the first names.
LOOK_UP = {
    "name": "look_up",
    "description": "Says what is in a locker",
    "input_schema": {
        "type": "object",
        "properties": {"locker": {"type": "string"}},
        "required": ["locker"],
    },
    "jq": '{A: "A note: the code is in locker Q.", Q: "The code is 7319."}[.locker] // "Nothing."',
}
CODE = {"type": "object", "properties": {"code": {"type": "integer"}}, "required": ["code"]}
USUAL = {"effort": "low", "temperature": 0.2, "max_tokens": 4000, "retries": 2}


def test_an_agent_uses_tools_and_the_next_model_takes_over(client, model, next_model):
    keys = USUAL | {"output_schema": CODE, "max_iterations": 6}
    find = agent(model, LOOK_UP, goal="Find the code. Begin with locker A.", **keys)
    history = {"messages": "{{steps.work.output.messages}}", "system_prompt": "You check codes."}
    repeat = agent(next_model, LOOK_UP, id="repeat", goal="What was the code?", **history, **keys)
    both = {"found": "{{steps.work.output}}", "repeated": "{{steps.repeat.output.content}}"}

    output = output_of(client, find, repeat, {"id": "done", "type": "return", "output": both})

    assert output["found"]["content"]["code"] == output["repeated"]["code"] == 7319
    assert output["found"]["usage"]["tokens"] > 0


def test_a_model_sees_an_image(client, model):
    prompt = "What colour is this image? Answer in one word."
    ask = llm_call(model, prompt=prompt, attachments="{{trigger.scans}}", **USUAL)
    assert "red" in output_of(client, ask, input={"scans": [IMAGE]})["content"].lower()
