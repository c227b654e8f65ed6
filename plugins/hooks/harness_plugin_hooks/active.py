"""Puts the hooks that were found to work. It is imported only if there is one."""

from harness_core import ApprovalPolicy, CompactionStrategy, Config, ContextProvider, LoopEvaluator, Middleware
from harness_plugin_hooks.calls import CallHooks
from harness_plugin_hooks.runner import Runner
from harness_plugin_hooks.sessions import CompactionHooks, SessionHooks, StopHooks
from harness_plugin_hooks.settings import Settings
from harness_plugin_hooks.sources import Loaded

SESSION_EVENTS = ("SessionStart", "SessionEnd", "SubagentStart", "UserPromptSubmit", "Notification")
CALL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")


class ActiveHooks:
    """The middleware, policies and other extensions that the configured hooks need, and no others."""

    def __init__(self, settings: Settings, config: Config, hooks: dict[str, list[Loaded]]) -> None:
        def has(*events: str) -> bool:
            return any(event in hooks for event in events)

        runner = self._runner = Runner(settings, config, hooks)
        sessions = self._sessions = SessionHooks(runner)
        self.middleware: list[Middleware] = [sessions] if has(*SESSION_EVENTS) else []
        self.middleware += [CallHooks(runner)] if has(*CALL_EVENTS) else []
        self.policies: list[ApprovalPolicy] = [CallHooks(runner)] if has("PreToolUse") else []
        self.providers: list[ContextProvider] = [sessions] if has("SessionStart") else []
        self.evaluators: list[LoopEvaluator] = [StopHooks(runner)] if has("Stop", "SubagentStop") else []
        self.strategies: list[CompactionStrategy] = [CompactionHooks(runner)] if has("PreCompact") else []

    async def aclose(self) -> None:
        """Run the hooks for the end of each session, and wait for those in the background."""
        await self._sessions.end()
        await self._runner.aclose()
