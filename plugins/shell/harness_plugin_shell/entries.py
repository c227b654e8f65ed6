"""What the shell keeps in the log."""

from dataclasses import dataclass

from harness_core import Entry


@dataclass
class DirectoryChanged(Entry):
    """The next command starts in another folder."""

    kind = "shell.directory"
    directory: str
    """Relative to the workspace."""
    lost: str = ""
    """The folder that it was in, if it has moved only because that is gone."""


@dataclass
class JobStarted(Entry):
    """A command goes on in the background."""

    kind = "shell.job"
    job: int
    command: str

    def summary(self) -> str:
        return f"Job {self.job} runs in the background: {self.command}"


@dataclass
class JobEnded(Entry):
    """The model has been told that a job is over."""

    kind = "shell.job_ended"
    job: int


@dataclass
class VariablesChanged(Entry):
    """The variables that differ from a fresh environment, for the next commands in one back end."""

    kind = "shell.variables"
    backend: str
    names: list[str]
    key: str
    """Where the values are kept, outside the log."""
