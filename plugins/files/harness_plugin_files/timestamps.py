"""How far a file's times can be trusted to show that it has changed."""

import os
import time

__all__ = ["is_settled", "tick"]


def tick(status: os.stat_result) -> float:
    """The seconds within which two writes may get the same time."""
    return 2 if status.st_ctime_ns % 10**9 == 0 else 0.03


def is_settled(status: os.stat_result) -> bool:
    """Whether the last change is so long ago that another would get a later time. Ask before reading the path."""
    return time.time() - status.st_ctime > tick(status)
