"""A function for each command, whose parameters are its options. Each imports only what it needs."""

from cenas_core.cli.commands.asking import ask, enqueue, run
from cenas_core.cli.commands.reading import front, predict, recommend, report, trials
from cenas_core.cli.commands.telling import add, cancel, fail, release, retract, retry, tell

__all__ = [
    "add",
    "ask",
    "cancel",
    "enqueue",
    "fail",
    "front",
    "predict",
    "recommend",
    "release",
    "report",
    "retract",
    "retry",
    "run",
    "tell",
    "trials",
]
