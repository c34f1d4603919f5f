"""Long names and small screens."""

from console.browsing import PHONE
from support.agents import put_flow
from support.definitions import unique

# What sticks out of the page, and the controls that are too small for a thumb.
FAULTS = """() => {
    const controls = "button, .button, select, input, textarea, nav a, summary";
    const boxOf = it => it.getBoundingClientRect();
    const small = [...document.querySelectorAll(controls)]
        .filter(it => it.checkVisibility() && Math.min(boxOf(it).width, boxOf(it).height) < 43.5);
    const wide = document.documentElement.scrollWidth > 375 ? ["the page is too wide"] : [];
    return [...wide, ...small.map(it => it.outerHTML.slice(0, 120))];
}"""


def test_long_names_neither_overflow_nor_look_alike_and_a_thumb_fits(person, convoke):
    name, stem = unique("quarterly_reconciliation_" * 4), "reconcile_the_accounts_of_"
    ids = [f"{stem}{region}_for_the_whole_quarter" for region in ("north", "south")]
    steps = [{"id": it, "type": "approval", "prompt": it * 3, "allow_self": True} for it in ids]
    put_flow(convoke, name, {"steps": steps})
    run_id = convoke.start(name, context={"customer": "c" * 200}, correlationId="d" * 200)
    reader = person(convoke, **PHONE)

    for path, words in {
        f"/?workflow={name}": "needs a person",
        f"/inbox?workflow={name}": "Approve",
        "/spending": "today",
        "/definitions": "Workflows",
        f"/definitions?name={name}": "Start",
        **{f"/runs/{run_id}?view={it}": "Approve" for it in ("tree", "evidence", "events")},
        f"/runs/{run_id}?task=0": "Fork from here",
    }.items():
        reader.go(path)
        reader.sees(words)
        assert reader.page.evaluate(FAULTS) == [], path

    north, south = reader.page.locator("#graph text.name").all_text_contents()
    assert "north" in north and "south" in south
