"""What a parent keeps in its log about its tasks. Each child's own work is in the child's session."""

from dataclasses import dataclass

from harness_core import Entry


@dataclass
class TaskGiven(Entry):
    """A new task, or a follow-up to one that had ended."""

    kind = "agents.given"
    task: str
    agent: str
    child: str
    text: str
    call: str
    after: int = 0
    """The length of the child's log at the time. A prompt past that point is this text, delivered."""

    def summary(self) -> str:
        return f"Task {self.task} {'goes on' if self.after else 'is started'}."


@dataclass
class TaskEnded(Entry):
    """A background task has stopped, with its report."""

    kind = "agents.ended"
    task: str
    stop: str
    report: str

    def summary(self) -> str:
        return f"Task {self.task} ended: {self.stop}."


@dataclass
class TasksAnnounced(Entry):
    """The model has been told of every task that ended before this entry."""

    kind = "agents.announced"
