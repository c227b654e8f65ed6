"""From a model's name and URL to its vendor, its key and its protocol."""

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from harness_core import Model, ModelSpec, UsageError
from harness_core.wire import check_endpoint, require
from harness_plugin_openai.profile import Profile
from harness_plugin_openai.vendors import COMPATIBLE, VENDORS, url_of, vendor_by_name, vendor_by_url

if TYPE_CHECKING:
    from harness_plugin_openai.settings import Settings

OLLAMA_TAG = r"latest|\d+(\.\d+)?b(-.*)?"


def key_variable(profile: Profile) -> str | None:
    """The first of the vendor's variables that is set."""
    return next((name for name in profile.key_variables if os.environ.get(name, "").strip()), None)


class Router:
    """Knows the profiles: those that are built in, those of plugins, and the user's changes."""

    def __init__(self, added: list[Profile], settings: "Settings") -> None:
        self._settings = settings
        self.profiles = VENDORS | {profile.name: profile for profile in added}
        for name, changes in settings.vendors.items():
            blank = replace(COMPATIBLE, name=name, self_hosted=not changes.get("key_variables"))
            self.profiles[name] = self.profiles.get(name, blank).overridden(changes)

    def choose(self, spec: ModelSpec) -> Profile | None:
        """The vendor by the prefix, else by the name, else by the URL."""
        if spec.vendor:
            return self.profiles[spec.vendor]
        profiles = list(reversed(self.profiles.values()))  # Those that were added come first.
        url = spec.base_url or os.environ.get("OPENAI_BASE_URL")
        named = vendor_by_name(profiles, spec.name)
        return named or (vendor_by_url(profiles, url) or self.profiles["compatible"] if url else None)

    def connect(self, spec: ModelSpec) -> Model:
        """The model, with a client of its own. This is where the SDK is imported."""
        from harness_plugin_openai.chat import ChatModel
        from harness_plugin_openai.client import new_endpoint
        from harness_plugin_openai.responses import ResponsesModel

        if spec.vendor and spec.base_url and re.fullmatch(OLLAMA_TAG, spec.name):  # Such as `mistral:7b`.
            spec = replace(spec, name=f"{spec.vendor}:{spec.name}", vendor=None)
        profile = self.choose(spec) or COMPATIBLE
        url, account = self._locate(spec, profile)
        variable = None if spec.api_key else key_variable(account)
        key = (spec.api_key or os.environ.get(variable or "", "")).strip()
        check_endpoint(url, key)
        lacks_key = bool(not key and not account.self_hosted and vendor_by_url([account], url))
        by_entra = lacks_key and account.name == "azure"  # A token goes to none but Azure's own hosts.
        if by_entra:
            require("azure.identity", f"Without {account.key_variables[0]}, signing in to Azure", "azure-identity")
        elif lacks_key and account.key_variables:
            raise UsageError(f"{spec.name} needs a key. Set {account.key_variables[0]}.")
        if account.name == "azure" and "/openai" not in url:
            url = f"{url.rstrip('/')}/openai/v1"
        if account.self_hosted and account.name != "compatible":
            profile = replace(profile, listed_as=None, self_hosted=True)  # The vendor's price does not hold there.
        protocol = self._settings.protocol or profile.for_model(spec.name).protocol
        model = (ResponsesModel if protocol == "responses" else ChatModel)(
            spec.name,
            new_endpoint(url, key, as_openai=account.name == "openai", by_entra=by_entra),
            profile,
            hosted_search=self._settings.hosted_search,
            idle_timeout=self._settings.idle_timeout,
        )
        model.key_variable = variable
        if not spec.base_url and os.environ.get(account.url_variable or ""):
            model.url_variable = account.url_variable
        return model

    def _locate(self, spec: ModelSpec, profile: Profile) -> tuple[str, Profile]:
        """The URL, and the vendor whose key may go there."""
        if spec.base_url:
            return spec.base_url, vendor_by_url(self.profiles.values(), spec.base_url) or profile
        if not spec.vendor and not vendor_by_name([profile], spec.name):
            profile = self.profiles["openai"]  # It was claimed only because OPENAI_BASE_URL is set.
        if url := url_of(profile):
            return url, profile
        variable = f", or set {profile.url_variable}" if profile.url_variable else ""
        raise UsageError(f"{profile.name}:{spec.name} needs a URL. Pass --base-url{variable}.")
