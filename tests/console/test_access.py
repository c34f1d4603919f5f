"""Signing in, scopes, namespaces, other sites and base paths."""

import pytest
from playwright.sync_api import expect

from console.browsing import holder
from support import Answer, Client, Mock
from support.definitions import define, step, unique


@pytest.fixture
def asking(convoke):
    return convoke.start(define(convoke, step("HUMAN", "ask")))


def test_signing_in_leads_back_and_signing_out_ends_it(person, convoke, asking):
    visitor = person(convoke, signs_in=False)
    visitor.go(f"/runs/{asking}?view=events")
    visitor.sign_in("not-the-key")
    visitor.sees("that key is wrong", "[role=alert]")
    assert "not-the-key" not in visitor.page.content()

    visitor.sign_in()

    assert visitor.page.url == f"{convoke.url}/runs/{asking}?view=events"
    [cookie] = visitor.context.cookies()
    assert cookie["httpOnly"] and convoke.key not in cookie["value"] + visitor.page.content()
    # Behind API Gateway this is the stage with no slash after it.
    visitor.go("")
    visitor.follow(asking[-8:])
    visitor.press("Sign out")
    visitor.go("/")
    visitor.sees("Sign in", "h1")


def test_a_revoked_key_ends_its_session(person, convoke, asking):
    made = convoke.api("POST", "/keys", {"actor": unique("leaver"), "scopes": ["read"]})
    reader = person(Client(convoke.url, made["secret"]))
    reader.go(f"/runs/{asking}")
    reader.sees_status("needs a person")

    convoke.api("DELETE", f"/keys/{made['id']}")

    reader.sees("the session has ended", "#connection")


def test_a_key_gets_only_what_its_scopes_and_namespace_allow(person, convoke, asking):
    reader = person(holder(convoke, "read"))
    reader.go(f"/runs/{asking}?task=0")
    expect(reader.page.locator("main").get_by_role("button")).to_have_count(0)
    forged = "url => fetch(url, {method: 'POST'}).then(reply => reply.status)"
    assert reader.page.evaluate(forged, f"{convoke.url}/runs/{asking}/cancel") == 403

    approver = person(holder(convoke, "approve"), signs_in=False)
    approver.go("/")
    approver.sign_in()
    assert approver.page.url == f"{convoke.url}/inbox"
    assert approver.go(f"/runs/{asking}") == 403
    approver.sees("this needs the scope read")
    expect(approver.page.locator(".masthead nav a")).to_have_text(["Inbox"])
    assert approver.go(f"/inbox?task={asking}.0") == 404
    approver.go(f"/inbox?run={asking}")
    approver.sees("0 questions")

    outsider = person(holder(convoke, "admin", namespace=unique("team").replace("_", "-")))
    for path, words in (("/", "Nothing has run"), ("/inbox", "Nothing waits")):
        outsider.go(path)
        outsider.sees(words)
    assert [outsider.go(f"/runs/{asking}"), outsider.go(f"/inbox?run={asking}")] == [404, 404]
    assert outsider.page.evaluate(forged, f"{convoke.url}/runs/{asking}/cancel") == 404
    assert convoke.status(asking) == "RUNNING"


class Proxy(Mock):
    """Serves `behind` at /ops/tools, and tells it neither that path nor its own host."""

    behind: Client

    def answer(self, call):
        path = call.target.removeprefix("/ops/tools")
        headers = {name.title(): value for name, value in call.headers.items() if name != "host"}
        reply = self.behind.request(call.method, path, call.text.encode(), headers)
        kept = ("content-type", "content-security-policy", "location", "set-cookie")
        passed = {name.title(): reply.headers[name] for name in kept if name in reply.headers}
        return Answer(reply.text, reply.status, passed)


def test_it_works_under_a_base_path_that_only_a_proxy_knows(person, serve):
    client = serve(env={"CONVOKE_API_KEY": "a-key-of-its-own"}).client
    name = define(client, step("HUMAN", "ask"))
    with Proxy() as proxy:
        proxy.behind = Client(client.url)
        visitor = person(Client(f"{proxy.url}/ops/tools", client.key), signs_in=False)
        visitor.go(f"/definitions?name={name}")
        visitor.sign_in()
        visitor.press("Start")
        visitor.page.get_by_label("Answer").fill("Yes")
        visitor.press("Answer")

        visitor.sees_status("completed")
        assert [cookie["path"] for cookie in visitor.context.cookies()] == ["/ops/tools"]


def test_another_site_cannot_send_a_form(owner, convoke, mock, asking):
    form = f'<form method="post" action="{convoke.url}/runs/{asking}/kill"><button>Win</button>'
    lure = mock.http("/lure", Answer(form, headers={"Content-Type": "text/html"}))
    # It is on another port of the same host, so the browser does send the cookie.
    tab = owner.context.new_page()
    tab.goto(lure.url)

    tab.get_by_role("button").click()

    expect(tab.get_by_role("alert")).to_contain_text("only from its own pages")
    assert convoke.status(asking) == "RUNNING"


def test_a_sign_in_in_another_tab_changes_the_name_and_no_act_goes_under_the_wrong_one(
    person, convoke, asking
):
    ann, bob = unique("ann"), unique("bob")
    visitor = person(convoke.holder(ann, "read", "run"))
    visitor.go(f"/runs/{asking}")
    visitor.page.get_by_label("Answer").fill("Half a thought")
    stale = visitor.page.locator("#pause").evaluate("form => form.action")

    tab = visitor.context.new_page()
    tab.goto(f"{convoke.url}/sign-in")
    tab.get_by_label("Key").fill(convoke.holder(bob, "read", "run").key)
    tab.get_by_label("Key").press("Enter")

    visitor.sees(bob, ".who")
    expect(visitor.page.get_by_label("Answer")).to_have_value("Half a thought")
    reply = visitor.context.request.post(stale, headers={"Sec-Fetch-Site": "same-origin"})
    assert reply.status == 409 and f"opened as {ann} in default" in reply.text()
    assert convoke.status(asking) == "RUNNING"
