"""Runs every check. One that fails does not keep the others from running."""

import inspect
import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from harness_core import Config, Harness, Plugins, Run, explain, open_store
from harness_core.frontend import open_harness
from harness_plugin_doctor import machine
from harness_plugin_doctor.probes import Probes
from harness_plugin_doctor.report import Finding, Report


async def doctor(args: Namespace) -> int:
    """Print the report. The exit status is 1 if a check failed."""
    report = Report(as_json=args.json)
    # No session of the doctor's is kept.
    arguments = {"workspace": args.workspace or ".", "settings": args.settings, "store": ":memory:", "lazy": True}
    report.add("harness", machine.versions())
    report.add("harness", machine.data_folder(args.plugins.config.home))
    try:
        harness = Harness(**arguments)
        report.redactor = harness.redactor
        async with harness, harness.open("doctor", create=True) as run:
            report.add("harness", await _store(Plugins(Config(arguments["workspace"], args.settings), lenient=True)))
            for finding in machine.plugin_states(harness.plugins):
                report.add("harness", finding)
            for owner, item in harness.plugins.collect("harness_doctor_checks"):
                for finding in await _findings(item, run):
                    report.add(owner, finding)
    except Exception as error:
        for finding in [*machine.plugin_states(args.plugins), Finding("start", explain(error), "fail")]:
            report.add("harness", finding)
        return report.finish()
    if harness.plugins.get("shell") and harness.plugins.get("sandbox"):
        report.add("sandbox", await _sandbox(arguments))
    if not args.offline:
        try:
            await _try_the_model(arguments, harness.plugins, report)
        except Exception as error:
            report.add("model", Finding("connection", explain(error), "fail"))
    return report.finish()


async def _store(plugins: Plugins) -> Finding:
    try:
        store = await open_store(plugins)
        await store.aclose()
    except Exception as error:
        return Finding("sessions", explain(error), "fail", "Check the `store` setting.")
    return Finding("sessions", f"{type(store).__name__} opens", "ok")


async def _sandbox(arguments: dict[str, Any]) -> Finding:
    """Start the back end that `--auto` would use."""
    settings = arguments["settings"]
    settings = {**settings, "sandbox": {**settings.get("sandbox", {}), "auto": True}}
    try:
        async with Harness(**{**arguments, "settings": settings}) as harness:
            backend = getattr(harness.plugins.all["shell"].instance, "backend", None)
            return Finding("--auto", f"{getattr(backend, 'name', 'the sandbox')} starts", "ok")
    except Exception as error:
        return Finding("--auto", explain(error), "warn", "Until that is mended, commands can run only on the host.")


async def _findings(item: Any, run: Run) -> list[Finding]:
    """What one item of the hook comes to."""
    try:
        found = item(run) if callable(item) else item
        found = await found if inspect.isawaitable(found) else found
        return [Finding(**each) for each in ([found] if isinstance(found, Mapping) else found or ())]
    except Exception as error:
        return [Finding(getattr(item, "__name__", "check").strip("_"), explain(error), "fail")]


async def _try_the_model(arguments: dict[str, Any], plugins: Plugins, report: Report) -> None:
    # Retries, repairs and fallbacks would hide the very faults that are looked for.
    disabled = [*plugins.config.disabled, *(["retry"] if plugins.get("retry") else [])]
    harness = await open_harness(None, {**arguments, "disable": disabled}, tell=report.tell)
    report.redactor = harness.redactor
    async with harness, harness.open("doctor", create=True, connect=True) as run:
        probes = Probes(run)
        report.add("model", probes.identity())
        report.tell(f"\n{probes.forecast()}")
        if sys.stdin.isatty() and sys.stderr.isatty():
            report.tell("Go on? [Y/n]")
            if input().strip().lower() not in ("", "y", "yes"):
                return
        async for finding in probes.run():
            report.add("model", finding)
