"""Scripts for a tree of agents that share one model. A child is known by its system text."""

from harness_core import Notice
from harness_core.testing import ScriptedModel, call

ROSTER = [{"name": "worker", "description": "Does one thing.", "instructions": "You are the worker."}]


def start(*tasks, agent="worker"):
    return [call("start_agent", agent=agent, task=task) for task in tasks]


def tree(root, child):
    """`root` is the root's replies, and its last is repeated. `child(task, request)` gives a child's."""
    replies = list(root)

    def reply(request):
        if "Another agent gave you your task" in request.system:
            return child(request.messages[0].text, request)
        chosen = replies.pop(0) if len(replies) > 1 else replies[0]
        return chosen(request) if callable(chosen) else chosen

    return ScriptedModel(then=reply)


def once(*calls):
    """A child that makes these calls, and reports the last result."""

    def child(task, request):
        results = [message.text for message in request.messages if message.role == "tool"]
        return f"{task}: {results[-1]}" if results else [made(task) if callable(made) else made for made in calls]

    return child


def served(tasks, child_call, before_report=lambda task: None):
    """The same for a `ScriptedServer`. The root starts the tasks, and answers with the reports that it has seen."""

    def reply(body):
        messages = body["messages"]
        has_acted = any(message["role"] == "tool" for message in messages)
        if "Another agent gave you your task" not in messages[0]["content"]:
            said = "\n".join(str(message["content"]) for message in messages if message["role"] == "user")
            seen = [task for task in tasks for _ in range(said.count(f"finished <{task}>"))]
            return f"Reports: {' '.join(seen)}" if has_acted else start(*tasks)
        task = messages[1]["content"].split("\n")[0]
        if not has_acted:
            return child_call(task)
        before_report(task)
        return f"finished <{task}>"

    return reply


def reports(log):
    return [notice.text for notice in log.entries(Notice) if notice.source == "agents" and not notice.topic]
