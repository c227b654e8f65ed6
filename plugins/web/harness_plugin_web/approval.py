"""Which URLs are fetched unasked, and where a fetch may lead.

A URL that the model made up can carry data out. So can its choice among a stranger's links: a page may offer
one for each letter. What runs unasked is a URL that the user or a search gave, or a link to a host that the user named.
"""

from dataclasses import replace

from harness_core import ApprovalPolicy, Call, Run, Verdict
from harness_plugin_web.addresses import AddressChecker, Blocked, place_of
from harness_plugin_web.links import Shown
from harness_plugin_web.request import Request


class FetchPolicy(ApprovalPolicy):
    """Judges the calls of `fetch_url`."""

    def __init__(self, guard: AddressChecker) -> None:
        self._guard = guard

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        if not isinstance(request := call.parsed, Request) or run is not call.run:
            return None
        try:
            self._guard.check_offline(*place_of(request.url))
        except Blocked as refusal:
            return Verdict("deny", str(refusal))
        if request.method != "GET":
            return Verdict("ask", f"It sends a {request.method} request.")
        if not request.is_plain:
            return Verdict("ask", "It sends headers or a body that the model wrote.")
        shown = Shown.to(run)
        if shown.was_given(request.url):
            return Verdict("allow")
        if not shown.has_link(request.url):
            return Verdict("ask", "This URL is not in your message or in a web result.")
        if not shown.user_named_host_of(request.url):
            return Verdict("ask", "This link from a page leads to a host that you have not named.")
        return Verdict("allow")


class Destinations:
    """Where one call may go beyond its own URL. Each place is judged as if the model had asked for it."""

    def __init__(self, call: Call) -> None:
        self._call, self._shown = call, Shown.to(call.run)
        url = call.parsed.url
        is_only_a_link = self._shown.has_link(url) and not self._shown.was_given(url)
        self.stays_on_named_hosts = is_only_a_link and self._shown.user_named_host_of(url)
        """Whether redirects must stay on named hosts too. Many sites redirect to any URL that a link gives them."""

    async def check_redirect(self, url: str) -> None:
        """Raise `Blocked` unless the redirect may be followed."""
        verdicts = await self._verdicts(url)
        if self.stays_on_named_hosts and not self._shown.user_named_host_of(url) and "grant" not in verdicts:
            verdicts["ask"] = Verdict("ask")
        self._enforce(url, verdicts)

    async def check_host(self, host: str, port: int) -> None:
        """Raise `Blocked` unless a rendered page may connect there. Its requests are encrypted, so no URL is known."""
        name = f"[{host}]" if ":" in host else host
        url = {80: f"http://{name}/", 443: f"https://{name}/"}.get(port, f"http://{name}:{port}/")
        if (host, port) != place_of(self._call.parsed.url):
            self._enforce(url, await self._verdicts(url))

    def _enforce(self, url: str, verdicts: dict[str, Verdict]) -> None:
        host, port = place_of(url)
        if denial := verdicts.get("deny"):
            raise Blocked(host, port, f"The page leads to {url}, which is not permitted: {denial.reason}")
        asks = "confirm" in verdicts or ("ask" in verdicts and "grant" not in verdicts)
        # A question about the call's own host was answered before the call began.
        if asks and host != place_of(self._call.parsed.url)[0]:
            raise Blocked(host, port, f"The page leads to {url}, which needs approval. Fetch that URL itself to ask.")

    async def _verdicts(self, url: str) -> dict[str, Verdict]:
        """What the other plugins' policies, and so the user's rules, say of a URL: a verdict of each kind given."""
        call = self._call
        onward = replace(
            call,
            arguments=call.arguments | {"url": url},
            parsed=call.parsed.model_copy(update={"url": url}),
            action=replace(call.action, url=url),
        )
        return {verdict.kind: verdict for owner, verdict in await call.run.verdicts(onward) if owner != call.owner}
