"""What a root's page says of the runs under it, and mending them from there."""

from playwright.sync_api import expect

from support import Answer, openai
from support.agents import Tree, calling, put_flow, turn_of
from support.definitions import unique

MODEL = "openai/gpt-4o-mini"


def test_a_cancelled_tree_is_followed_until_its_last_call_is_paid(owner, convoke, mock):
    tree = Tree(convoke, mock)
    tree.models["leaf"].hold()
    root = tree.start()
    tree.models["leaf"].called(1)
    owner.go(f"/runs/{root}")
    owner.page.get_by_text("Cancel…").click()
    owner.press("Cancel the run")
    owner.sees_status("cancelled")
    owner.sees("1 run still at work", "#signs")
    owner.sees("Tokens24", "#facts")

    tree.models["leaf"].release()

    owner.sees("Tokens36", "#facts")
    expect(owner.page.locator("main[data-refresh], #signs a")).to_have_count(0)


def test_a_deep_tool_that_failed_shows_on_a_root_that_completed(owner, convoke, mock):
    tree = Tree(convoke, mock)
    tree.script["leaf"] = [[("act", {"amount": 500}), ("missing", {})]]
    root = convoke.ended(tree.start())["workflowId"]
    owner.go(f"/runs/{root}")
    owner.sees_status("completed")

    owner.follow("1 tool call failed", "#signs")

    expect(owner.page.locator("#evidence strong")).to_have_text(["missing"])
    owner.follow("6 model calls", "#kinds")
    expect(owner.page.locator("#evidence summary")).to_have_count(6)


def test_a_paused_child_shows_on_its_root(owner, convoke, mock):
    tree = Tree(convoke, mock)
    tree.act.hold()
    root, _, leaf = tree.runs(tree.start())
    owner.go(f"/runs/{root}")
    convoke.api("PUT", f"/workflow/{leaf}/pause")
    owner.sees("1 run paused below", "#signs")
    convoke.api("POST", f"/workflow/{root}/kill")


def test_a_child_is_mended_from_the_root_and_nothing_is_paid_again(owner, convoke, mock):
    model, child, root = mock.model(openai("A kettle.")), unique("child"), unique("root")
    write = {"id": "write", "type": "agent", "goal": "Describe it."}

    def put_child(program):
        shape = {"id": "shape", "type": "jq", "program": program}
        done = {"id": "done", "type": "return", "output": {"text": "{{steps.shape.output.result}}"}}
        put_flow(convoke, child, {"model": MODEL, "steps": [write, shape, done]})

    put_child(".steps.write.output.content | tonumber")
    inner = {"id": "inner", "type": "subflow", "flow_ref": child}
    done = {"id": "done", "type": "return", "output": {"said": "{{steps.inner.output.text}}"}}
    put_flow(convoke, root, {"model": MODEL, "steps": [write, inner, done]})
    owner.go(f"/runs/{convoke.ended(convoke.start(root), 'FAILED')['workflowId']}")
    put_child(".steps.write.output.content")

    owner.follow("Fork from inner/shape")
    owner.sees("none of this run's calls again", "#repeated")
    owner.press("Fork")

    owner.sees_status("completed")
    assert (convoke.read(owner.run_id)["output"], len(model.calls)) == ({"said": "A kettle."}, 2)
    owner.follow("Transcript")
    for said in ("Describe it.", "A kettle."):
        owner.sees(said, "#messages")


def test_an_agent_out_of_turns_says_why_it_cannot_be_retried_and_forks_on(owner, convoke, mock):
    look, name = mock.http("/look", Answer({"found": 1})), unique("agent")
    model = mock.model(lambda call: calling(("look", {})) if turn_of(call) < 3 else openai("Done."))

    def put_agent(turns):
        tools = [{"name": "look", "http": look.url}]
        agent = {"id": "work", "type": "agent", "goal": "Go.", "tools": tools}
        put_flow(convoke, name, {"model": MODEL, "steps": [agent | {"max_iterations": turns}]})

    put_agent(3)
    run_id = convoke.ended(convoke.start(name), "FAILED")["workflowId"]
    owner.go(f"/runs/{run_id}")
    owner.sees("raise `max_iterations`", "#futile")
    expect(owner.page.get_by_role("button", name="Retry")).to_have_count(0)
    refusal = convoke.request("POST", f"/api/workflow/{run_id}/retry")
    assert refusal.status == 409 and "max_iterations" in refusal.text

    put_agent(10)
    owner.follow("Fork from work:model__3")
    owner.sees("It makes 1 call of this run again")
    owner.press("Fork")

    owner.sees_status("completed")
    assert (len(model.calls), len(look.calls)) == (5, 3)


def test_the_list_has_roots_with_whose_they_are_and_what_their_trees_cost(owner, convoke, mock):
    tag, child, root = unique("Müller"), unique("child"), unique("root")
    mock.model(openai("Fine."))
    ask = {"id": "ask", "type": "llm_call", "prompt": "Go."}
    put_flow(convoke, child, {"model": MODEL, "a2a": {"enabled": True}, "steps": [ask]})
    steps = [
        {"id": "remote", "type": "a2a", "url": f"/a2a/{child}", "text": "Go."},
        {"id": "inner", "type": "subflow", "flow_ref": child},
        {"id": "pay", "type": "jq", "program": 'error("the card was refused")'},
    ]
    put_flow(convoke, root, {"steps": steps})
    run_id = convoke.start(root, {"order": "A-17"}, context={"customer": tag})
    convoke.ended(run_id, "FAILED")
    rows = owner.page.locator("#runs tbody tr")

    owner.go("/")
    owner.page.get_by_role("searchbox").fill(tag.upper())
    owner.press("Filter")
    expect(rows).to_have_count(3)
    owner.page.locator("[name=children]").select_option("Hidden")
    owner.press("Filter")

    expect(rows).to_have_id(f"run-{run_id}")
    for words in (f"api customer={tag}", '"order":"A-17"', "the card was refused"):
        expect(rows).to_contain_text(words)
    usd = convoke.api("GET", f"/workflow/{run_id}/usage")["tree"]["usd"]
    expect(rows.locator(".cost")).to_have_text(f"${usd:.6f}")
    owner.go(f"/?q={tag}x")
    owner.sees("only the first 256 characters")


def test_a_status_has_one_word_on_every_page(owner, convoke, mock):
    ask = {"before": "tool_call", "when": '.tool == "act"', "then": "ask"}
    tree = Tree(convoke, mock, hooks=[ask])
    root = tree.start()
    tree.approval(root)
    places = {
        f"/?workflow={tree.refs['root']}": f"#run-{root} .status",
        f"/runs/{root}": "#title .status",
        f"/runs/{root}?view=tree": f"#run-{root} .status",
        f"/runs/{tree.runs(root)[2]}?view=tree": "#tree .status",
    }
    for word in ("needs a person", "killed"):
        for path, place in places.items():
            owner.go(path)
            expect(owner.page.locator(place)).to_have_text(word)
        convoke.request("POST", f"/api/workflow/{root}/kill")


def failing_after_a_payment(convoke, mock, name, pay="pay"):
    """Registers a flow that pays and then fails. Gives what it pays to."""
    bank = mock.http("/pay", Answer({"paid": True}))
    steps = [
        {"id": pay, "type": "http", "url": bank.url},
        {"id": "check", "type": "jq", "program": 'error("no")'},
    ]
    put_flow(convoke, name, {"steps": steps})
    return bank


def test_a_fork_says_that_it_repeats_a_step_which_was_renamed(owner, convoke, mock):
    name = unique("shop")
    failing_after_a_payment(convoke, mock, name)
    run_id = convoke.ended(convoke.start(name), "FAILED")["workflowId"]
    owner.go(f"/runs/{run_id}?fork=open")
    failing_after_a_payment(convoke, mock, name, pay="charge")

    owner.is_refused("Fork", "would make again have changed")
    owner.page.reload()

    owner.sees("if its step was renamed", "#repeated")
    assert convoke.api("GET", f"/workflow/{run_id}/fork", fromTaskRef="check") == []
    [call] = convoke.api("GET", f"/workflow/{run_id}/fork", fromTaskRef="check", version=0)
    assert (call["reference"], call["ifRenamed"]) == ("pay", True)


def test_a_page_from_before_a_fork_neither_forks_nor_retries(owner, convoke, mock):
    name = unique("shop")
    failing_after_a_payment(convoke, mock, name)
    run_id = convoke.ended(convoke.start(name), "FAILED")["workflowId"]
    owner.go(f"/runs/{run_id}?fork=open")
    fork = convoke.request("POST", f"/api/workflow/{run_id}/fork", {"fromTaskRef": "check"}).text

    owner.is_refused("Fork", "has been retried or forked", owner.page.locator("#fork"))
    owner.is_refused("Retry", "has been retried or forked", owner.page.locator("#controls"))

    owner.page.reload()
    owner.sees(f"Forked asrun {fork[-8:]}", "#facts")
    owner.page.get_by_text("Retry…").click()
    owner.sees("may have done this work already", "#retry")
    owner.press("Retry all the same")
    owner.sees("Last went on", "#facts")


def test_a_fork_form_from_before_a_retry_is_refused(owner, convoke, mock):
    name = unique("shop")
    failing_after_a_payment(convoke, mock, name)
    run_id = convoke.ended(convoke.start(name), "FAILED")["workflowId"]
    owner.go(f"/runs/{run_id}?fork=open")
    convoke.api("POST", f"/workflow/{run_id}/retry")

    owner.is_refused("Fork", "has been retried or forked")
