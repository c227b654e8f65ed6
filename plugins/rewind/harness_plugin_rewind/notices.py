"""Tells a model when a rewind has left the files other than its conversation says."""

from harness_core import Alert, Run, Stopped
from harness_plugin_rewind.entries import Rewound, unfinished


def tell_of_rewinds(run: Run) -> None:
    """At the start of a run, tell the model of a rewind since its session last stopped, unless it went back too."""
    stopped, rewound = run.last(Stopped), run.root.log.last(Rewound, every_branch=True)
    if run.parent and stopped and rewound and rewound.time > stopped.time:
        # Only the root's conversation goes back.
        run.notice(
            "Since your last message, the user has rewound the work. Your later tasks may be withdrawn, and changes "
            "to files undone. Read a file again before you rely on it.",
            "rewind",
        )
    if any(not stopped or entry.id > stopped.id for entry in unfinished(run.log)):
        text = "A rewind was interrupted, so some files are back in an earlier state and others are not."
        run.emit(Alert(text))
        run.notice(f"{text} Read a file again before you rely on it.", "rewind")
