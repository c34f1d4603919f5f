"""The production recipe's proxy, and the container's files, held to the real server."""

import grp
import json
import os
import pwd
import re
import shutil
import ssl
import subprocess
from pathlib import Path
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest
import yaml

from support import ROOT, Server, binary, eventually
from support.manual import blocks
from support.server import free_port
from support.waiting import PATIENCE

KEY = "the-operators-key"
RECIPE = ROOT / "docs/recipes/production.md"
SERVICE = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["convoke"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
# After the drain, the server still answers its callers and sends its telemetry.
SECONDS_TO_CLOSE = 10
GATED = """
model: openai/gpt-6-luna
a2a: { enabled: true }
steps:
  - { id: draft, type: llm_call, prompt: Hello, stream: true }
  - { id: check, type: approval, prompt: Send it }
"""


def seconds(duration):
    assert re.fullmatch(r"(\d+[hms])+", duration), duration
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)(\w)", duration))


def test_every_stop_period_outlasts_the_servers_drain():
    usage = subprocess.check_output([binary(), "serve", "--help"], text=True)
    [drain] = re.findall(r"--drain .*\[default: (\w+)\]", usage)
    advised = re.findall(r"(?:TimeoutStopSec=|--stop-timeout )(\d+)", RECIPE.read_text())
    period = seconds(SERVICE["stop_grace_period"])

    assert "--drain" not in DOCKERFILE and not {"command", "entrypoint"} & set(SERVICE)
    assert period >= seconds(drain) + SECONDS_TO_CLOSE
    assert set(map(int, advised)) == {period}


def test_the_image_is_built_with_the_workspaces_rust():
    [version] = re.findall(r'rust-version = "(.*)"', (ROOT / "Cargo.toml").read_text())
    assert f"FROM rust:{version}-" in DOCKERFILE


@pytest.fixture
def keyed(tmp_path):
    (tmp_path / "gated.yaml").write_text(GATED)
    (tmp_path / "offline.json").write_text('{"replies": [{"reply": "A first draft."}]}')
    server = Server(tmp_path, {"CONVOKE_API_KEY": KEY}, ("gated.yaml", "--offline"))
    server.restart()
    yield server
    server.kill()


def test_the_containers_health_check_needs_no_key_and_fails_without_a_server(keyed):
    form, *words = SERVICE["healthcheck"]["test"]
    check = [it.replace(":8080/", f":{keyed.port}/") for it in words]
    assert form == "CMD" and check != words

    assert subprocess.call(check) == 0
    keyed.kill()
    assert subprocess.call(check) != 0


def nginx():
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "convoke/nginx"
    if found := shutil.which("nginx") or shutil.which("nginx", path=home / "sbin"):
        return found
    assert shutil.which("micromamba"), "it needs nginx on the PATH, or micromamba to install it"
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run(["micromamba", "create", "-q", "-y", "-p", home, *channel, "nginx"], check=True)
    return home / "sbin/nginx"


@pytest.fixture
def proxy(keyed, tmp_path):
    """The recipe's nginx, with only its addresses and certificate changed. Gives its URL."""
    port = free_port()
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -out agents.pem -keyout agents.key"
    names = ["-subj", "/CN=tests", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*certify.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    [shown] = (it.text for it in blocks(RECIPE) if "proxy_pass" in it.text)
    shown = shown.replace(":8080;", f":{keyed.port};").replace("/etc/ssl", str(tmp_path))
    shown = shown.replace("listen 443", f"listen 127.0.0.1:{port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{it}_temp_path {it};" for it in kinds)
    # As root, nginx looks up its default user and group, which not every system has.
    user = f"{pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name}"
    (tmp_path / "nginx.conf").write_text(
        f"user {user};\n"
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {folders}\n{shown}}}"
    )
    process = subprocess.Popen([nginx(), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    eventually(lambda: process.poll() is not None or (tmp_path / "nginx.pid").exists(), "nginx")
    assert process.poll() is None
    yield f"https://127.0.0.1:{port}"
    process.kill()
    process.wait()


def test_the_recipes_proxy_passes_cards_large_bodies_and_live_text(proxy, tmp_path):
    trusted = ssl.create_default_context(cafile=tmp_path / "agents.pem")
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trusted))

    def ask(path, body=None):
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        return opener.open(Request(proxy + path, data, headers), timeout=PATIENCE)

    with ask("/a2a/gated/.well-known/agent-card.json") as card:
        assert json.load(card)["url"] == f"{proxy}/a2a/gated"
    # This is more than nginx takes by default.
    with ask("/api/workflow", {"name": "gated", "input": {"text": "x" * 2**21}}) as started:
        run = started.read().decode()
    # The approval keeps the stream open, so text that the proxy held back would never come.
    with ask(f"/api/workflow/{run}/stream") as stream:
        assert any(b"A first draft." in line for line in stream)


def test_no_setting_of_the_build_is_in_a_file_that_an_install_from_git_ignores():
    assert not list(ROOT.glob(".cargo/config*"))
