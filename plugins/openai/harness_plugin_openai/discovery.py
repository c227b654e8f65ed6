"""Finds models that could be used right now, without loading an SDK."""

import asyncio
import json
from functools import partial
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

from harness_core import Discovered, in_thread
from harness_plugin_openai.profile import Profile
from harness_plugin_openai.routing import key_variable
from harness_plugin_openai.vendors import url_of

PROBE_SECONDS = 0.5


def _served(profile: Profile) -> list[Discovered]:
    try:
        with build_opener(ProxyHandler({})).open(f"{url_of(profile)}/models", timeout=PROBE_SECONDS) as response:
            names = [str(model["id"]) for model in json.loads(response.read(1 << 20))["data"]]
    except (OSError, HTTPException, ValueError, KeyError, TypeError):  # Nothing is there, or another program is.
        return []
    why = f"a server answers at {url_of(profile)}"
    return [Discovered(f"{profile.name}:{name}", why) for name in names if "embed" not in name.lower()]


async def discover(profiles: list[Profile]) -> list[Discovered]:
    """Each vendor whose key is set, then what the servers on this machine have."""
    found = [
        Discovered(f"{profile.name}:{profile.default_model}", f"{variable} is set")
        for profile in profiles
        if profile.default_model and (variable := key_variable(profile))
    ]
    local = [p for p in profiles if p.self_hosted and urlsplit(url_of(p) or "").hostname in ("127.0.0.1", "localhost")]
    probes = [in_thread(partial(_served, profile)) for profile in local]
    if probes:
        await asyncio.wait(probes, timeout=2 * PROBE_SECONDS)
    # A probe that is still going is given up.
    return found + [model for probe in probes if not probe.cancel() for model in probe.result()]
