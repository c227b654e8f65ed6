"""The official client conformance suite. Its servers listen on every interface, so it gets a network of its own."""

import shutil
import subprocess
import sys

import pytest
from mcp_servers import HERE, installed

AUTH = """
    metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd scope-from-www-authenticate
    scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit token-endpoint-auth-basic
    token-endpoint-auth-post token-endpoint-auth-none pre-registration 2025-03-26-oauth-metadata-backcompat
    2025-03-26-oauth-endpoint-fallback resource-mismatch offline-access-scope offline-access-not-supported
    client-credentials-basic
"""
CORE = ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"]


@pytest.mark.parametrize("scenario", [*CORE, *(f"auth/{name}" for name in AUTH.split())])
def test_the_scenario_passes(scenario, tmp_path):
    check(scenario, tmp_path)


def test_a_client_is_signed_in_as_claude_code_lists_it_with_no_issuer(tmp_path, monkeypatch):
    monkeypatch.setenv("AS_CLAUDE_CODE", "1")
    check("auth/token-endpoint-auth-none", tmp_path)
    [checks] = [path.read_text() for path in tmp_path.rglob("checks.json")]
    assert "http://localhost:18765/callback" in checks and '"client_id": "test-client"' in checks


def check(scenario, tmp_path):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is missing: run ./dev bash .ci/setup/mcp.sh")
    isolated = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    client = f"{sys.executable} {HERE / 'mcp_conformance_client.py'}"
    suite = [*installed("conformance"), "client", "--command", client, "--scenario", scenario, "--timeout", "90000"]
    ran = subprocess.run([*isolated, *suite, "-o", tmp_path], cwd=tmp_path, capture_output=True, text=True)
    said = "".join(path.read_text() for path in tmp_path.rglob("std*.txt"))
    assert ran.returncode == 0, f"{ran.stdout[-1500:]}{ran.stderr[-1500:]}\nThe client said: {said}"
    assert "Passed: 0/" not in ran.stdout + ran.stderr
