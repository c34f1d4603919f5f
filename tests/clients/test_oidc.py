"""Tokens from an identity provider, made by PyJWT."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from support import Answer, Client, eventually
from support.agents import put_flow

RSA_KEY, EC_KEY = rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP256R1())
SHARED = b"a published symmetric key, long enough"


def published(kid, algorithm, key):
    public = key if isinstance(key, bytes) else key.public_key()
    return jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True) | {"kid": kid}


@pytest.fixture
def provider(serve, mock, tmp_path):
    keys = [
        published("one", "RS256", RSA_KEY),
        published("shared", "HS256", SHARED),
        {"kty": "new"},
    ]
    jwks = mock.http("/keys", lambda _: Answer({"keys": keys}))
    mock.http(
        "/.well-known/openid-configuration", Answer({"issuer": mock.url, "jwks_uri": jwks.url})
    )
    config = tmp_path / "convoke.toml"
    config.write_text(
        f"""[oidc.corp]
        issuer = "{mock.url}"
        audience = "convoke"
        scopes = ["read"]
        group_scopes = {{ finance = ["approve"] }}

        [oidc.cognito]
        issuer = "{mock.url}/pool"
        jwks_url = "{jwks.url}"
        audience = "app-client"
        audience_claim = "client_id"
        scopes = ["read"]"""
    )
    server = serve(env={"CONVOKE_API_KEY": "first-key", "CONVOKE_CONFIG": str(config)})

    def holder(key=RSA_KEY, algorithm="RS256", kid="one", **changes):
        claims = {
            "iss": mock.url,
            "aud": "convoke",
            "sub": "u1",
            "exp": time.time() // 1 + 600,
        } | changes
        present = {name: value for name, value in claims.items() if value is not None}
        return Client(server.url, jwt.encode(present, key, algorithm, {"kid": kid}))

    return server.client, holder, keys, jwks


def test_a_token_gives_an_actor_with_scopes_and_groups(provider):
    operator, holder, _, jwks = provider
    put_flow(
        operator, "pay", "steps: [{id: ask, type: approval, prompt: Pay, approvers: [finance]}]"
    )
    assert holder().request("POST", "/api/workflow/pay").status == 403

    run = holder(scope="openid convoke:run admin").start("pay")
    [asked] = holder().api("GET", f"/workflow/{run}/approvals")
    holder(sub="u2", groups=["finance"]).api(
        "POST", f"/approvals/{asked['taskId']}/approve", {"digest": asked["digest"]}
    )

    ended = holder().ended(run)
    assert (ended["context"]["actor"], ended["output"]["by"]) == ("corp:u1", "corp:u2")
    assert holder(scope="admin").request("GET", "/api/keys").status == 403
    assert len(jwks.calls) == 1


def test_a_token_that_is_not_quite_right_is_refused_with_the_cause(provider):
    _, holder, keys, _ = provider
    cases = {
        "expired": holder(exp=int(time.time()) - 600),
        "not valid yet": holder(nbf=int(time.time()) + 600),
        "no `exp`": holder(exp=None),
        "no `aud`": holder(aud=None),
        "no `sub`": holder(sub=None),
        "audience": holder(aud="another"),
        "API key": holder(iss="https://other.test"),
        "signature": holder(rsa.generate_private_key(65537, 2048)),
        "signature is not": holder(SHARED, "HS256"),
        "no such signing key": holder(SHARED, "HS256", "shared"),
        "not signed": holder(None, "none"),
    }
    for words, client in cases.items():
        reply = client.request("GET", "/api/releases")
        assert (reply.status, words in reply.text) == (401, True), f"{words}: {reply.text}"

    keys.append(published("two", "ES256", EC_KEY))
    rotated = holder(EC_KEY, "ES256", "two")
    eventually(
        lambda: rotated.request("GET", "/api/releases").status == 200, "the new key to be fetched"
    )


def test_another_claim_may_hold_the_audience_and_then_only_that_counts(provider, mock):
    _, holder, _, _ = provider

    def ask(**claims):
        token = holder(**{"iss": f"{mock.url}/pool", "aud": None, "token_use": "access", **claims})
        reply = token.request("GET", "/api/releases")
        return reply.status if reply.status == 200 else reply.json()["message"]

    assert ask(client_id="app-client") == 200
    assert ask(client_id="app-client", aud="https://api.example.com") == 200
    assert "audience is not app-client" in ask(client_id="another")
    assert "no `client_id`" in ask()
    assert "no `client_id`" in ask(aud="app-client")
    assert holder(aud=None, client_id="convoke").request("GET", "/api/releases").status == 401
