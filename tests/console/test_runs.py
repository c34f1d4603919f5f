"""Starting, watching, controlling and forking runs."""

from playwright.sync_api import expect

from support import Answer, agent_task, eventually, openai
from support.agents import Tree, calling, put_flow
from support.definitions import define, post, step, unique
from support.models import start_steps


def runs_of(client, name):
    return client.api("GET", "/workflow/search", query=f"workflowType = '{name}'")["results"]


def test_a_tree_is_started_watched_to_its_end_and_opened(owner, convoke, mock):
    tree, page = Tree(convoke, mock), owner.page
    tree.act.hold()
    owner.go(f"/definitions?name={tree.refs['root']}")
    page.get_by_label("message").fill("Go and act.")
    owner.press("Start")
    owner.sees_status("running")
    owner.sees("3 runs", "#facts")

    tree.act.release()

    owner.sees_status("completed")
    expect(page.locator("#graph").get_by_role("link", name="done: completed")).to_be_visible()
    owner.sees("72", "#facts")
    expect(page.locator("main[data-refresh]")).to_have_count(0)
    owner.follow("Evidence")
    expect(page.locator("#evidence summary", has_text="model call")).to_have_count(6)
    owner.follow("Events")
    owner.sees("finished", "#events")
    owner.follow("Tree", "#views")
    owner.follow(tree.refs["leaf"])
    owner.follow("Transcript")
    for said in (f"You are {tree.refs['leaf']}.", '"amount": 500', 'leaf: {"acted":true}'):
        owner.sees(said, "#messages")


def test_bad_json_is_kept_and_a_form_sent_twice_starts_one_run(owner, convoke):
    name, page = define(convoke, step("NOOP", "only")), owner.page
    owner.go(f"/definitions?name={name}")
    typed = '\n{"order": 7,\n "note": </textarea>}'
    page.get_by_label("Input").fill(typed)
    owner.is_refused("Start", "the input is not JSON (expected value at line 3 column 10)")
    expect(page.get_by_label("Input")).to_have_value(typed)

    page.get_by_label("Input").fill('{"order": 7}')
    send = """form => fetch(form.action, {
        method: "POST", body: new URLSearchParams(new FormData(form))
    }).then(reply => reply.url)"""
    first = page.locator("main form").evaluate(send)
    owner.press("Start")

    assert page.url == first
    [run] = eventually(lambda: runs_of(convoke, name), "the run to be listed")
    assert convoke.read(run["workflowId"])["input"] == {"order": 7}


def test_a_failure_is_traced_to_a_child_and_forked_without_paying_again(owner, convoke, mock):
    paid = mock.agent("/research", agent_task("completed", {"found": 3}))
    shop = mock.http("/ship", Answer({"error": "no such street"}, 422), Answer({"shipped": True}))
    child = define(convoke, post("ship", shop.url, "${workflow.input}") | {"retryCount": 0})
    street = {"street": "${workflow.input.street}"}
    deliver = step("SUB_WORKFLOW", "deliver", street, subWorkflowParam={"name": child})
    ask = step("AGENT", "research", {"agentUrl": paid.url, "text": "Look"})
    original = convoke.start(define(convoke, ask, deliver | {"retryCount": 0}), {"street": "Mian"})
    owner.go(f"/runs/{original}")

    for words in ("deliver", child, "ship", "422"):
        owner.sees(words, "#failure")
    owner.follow("research: completed", "#graph")
    owner.sees("task-1", "#task-facts")
    owner.follow("Fork from deliver/ship")
    owner.sees("deliver/ship", "#repeated")
    owner.page.get_by_label("The run's input").fill('{"street": "Main"}')
    owner.press("Fork")

    owner.sees_status("completed")
    assert owner.run_id != original
    owner.sees("research: reused", "#graph")
    assert (len(paid.calls), shop.called(2).json()) == (1, {"street": "Main"})
    owner.follow(original[-8:], "#facts")
    owner.sees("deliver", "#task h2")


def test_controls_take_effect_and_are_audited(owner, convoke):
    run_id = convoke.start(define(convoke, step("WAIT", "hold")))
    owner.go(f"/runs/{run_id}")
    for button, status in (("Pause", "paused"), ("Resume", "running")):
        owner.press(button)
        owner.sees_status(status)
    for verb, status in (("Cancel", "cancelled"), ("Kill", "killed")):
        menu = owner.page.locator("details", has_text=f"{verb}…")
        menu.locator("summary").press("Enter")
        menu.get_by_label("Reason").fill("enough")
        owner.press(f"{verb} the run")
        owner.sees_status(status)
        owner.sees("enough", "#failure")
        owner.press("Retry")
        owner.sees_status("running")

    audited = [each["request"] for each in convoke.api("GET", "/audit", count=6)]
    verbs = ["retry", "kill", "retry", "cancel", "resume", "pause"]
    assert audited == [f"POST /runs/{run_id}/{verb}" for verb in verbs]


def test_runs_are_searched_filtered_and_paged(person, server):
    client = server.client
    quick, slow = define(client, step("NOOP", "only")), define(client, step("WAIT", "hold"))
    oldest = client.start(slow, {"customer": "a needle"})
    for _ in range(50):
        client.start(quick)
    reader = person(client)
    rows = reader.page.locator("#runs tbody tr")

    reader.go("/")
    expect(rows).to_have_count(50)
    reader.follow("Next")
    expect(rows).to_have_id(f"run-{oldest}")
    reader.page.get_by_role("searchbox").fill("a needle")
    reader.press("Filter")
    expect(rows).to_have_id(f"run-{oldest}")
    reader.page.locator("[name=status]").select_option("Completed")
    reader.press("Filter")
    reader.sees("No run matches.")
    assert reader.go("/?page=two") == 400
    reader.sees('`page` must be a whole number, not "two"')


def test_a_spent_budget_is_raised_from_the_failure_card(owner, convoke, mock):
    model, name = mock.model(openai("Hi")), unique("ask")
    steps = [{"id": it, "type": "llm_call", "prompt": "Go."} for it in "ab"]
    flow = {"model": "openai/gpt-4o-mini", "budget": {"model_calls": 1}, "steps": steps}
    put_flow(convoke, name, flow)
    owner.go(f"/runs/{convoke.ended(convoke.start(name), 'FAILED')['workflowId']}")

    owner.page.get_by_label("Model calls in all").fill("2")
    owner.press("Raise the budget and retry")

    owner.sees_status("completed")
    assert len(model.calls) == 2


def test_an_undo_shows_in_the_graph_and_the_evidence(owner, convoke):
    work = {"type": "jq", "program": ".item"}
    book = work | {"id": "book", "undo": work}
    each = {"id": "each", "type": "for_each", "items": [1, 2], "steps": [book]}
    run_id = start_steps(convoke, each, {"id": "fail", "type": "jq", "program": "error"})
    convoke.ended(run_id, "FAILED")

    owner.go(f"/runs/{run_id}")

    owner.sees("book:undo: 2 completed", "#graph")
    owner.follow("Evidence")
    owner.sees("book__2")


def test_a_tool_that_no_worker_takes_is_shown_on_the_root(owner, convoke, mock):
    queue = unique("weather")
    mock.model(calling((queue, {})), openai("Sunny."), contains="Forecast")
    mock.model(calling(("helper", {"request": "Forecast."})), openai("Done."), contains="Manage")
    helper = {"name": "helper", "instructions": "Forecast.", "tools": [{"name": queue}]}
    tool = {"name": "helper", "toolType": "agent_tool", "config": {"agentConfig": helper}}
    agent = {"name": "boss", "model": "openai/gpt-4o-mini", "instructions": "Manage."}
    body = {"agentConfig": agent | {"tools": [tool]}, "prompt": "Go."}
    owner.go(f"/runs/{convoke.api('POST', '/agent/start', body)['executionId']}")
    owner.sees(f'check that one polls the queue "{queue}"', "#stalled")

    convoke.finish(convoke.take(queue), {"sky": "clear"})
    owner.sees_status("completed")
    expect(owner.page.locator("#stalled")).to_have_count(0)
