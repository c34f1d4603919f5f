"""Erasing a tree at any moment of its work."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from support import ROOT

ASSISTANT = ROOT / "examples/assistant"


def test_a_childs_call_that_a_cancel_overtakes_does_not_hold_up_the_erasure(serve):
    client = serve(ASSISTANT, "--offline").client
    message = json.loads((ASSISTANT / "input.json").read_text())

    def start_and_erase(millis):
        run = client.start("assistant", message)
        time.sleep(millis / 1000)
        return client.request("POST", f"/api/workflow/{run}/erasure", {}).status

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(start_and_erase, range(60))) == {200}
