"""The `cenas` command. Nothing heavy is imported until its arguments are known to be right."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path

EXAMPLE = """\
a search.toml:
  objectives = { accuracy = "max", size = "min" }

  [space]
  lr = { type = "real", low = 1e-5, high = 1e-1, log = true }
  depth = { type = "integer", low = 2, high = 12 }
  solver = { type = "choice", values = ["sgd", "adam"] }

a search:
  cenas run search.toml --budget 100 --workers 4 -- ./simulate --lr {lr} --depth {depth} --solver {solver}
"""
PROGRAM = """\
In the program's arguments, {NAME} is a variable's value, {id} the trial's id, {dir} its own folder,
and {params} a JSON file of all its values. No shell is involved.

The program prints its result as a line of JSON, such as {"accuracy": 0.93}, and the last one counts.
{"error": "why"} marks a bad point. Exit code 75 releases the trial, and any other but 0 fails it.
"""


def parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    top = argparse.ArgumentParser("cenas", None, "Decides what to try next.", EXAMPLE, formatter_class=raw)
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str, reads: bool = False, id: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, formatter_class=raw)
        sub.add_argument("search", type=Path, help="the search's TOML file" + ", or its journal" * reads)
        if id:
            sub.add_argument("id", type=int, help="the trial's id, as ask gave it")
        return sub

    run = command("run", "start a program for each trial")
    run.usage, run.epilog = "cenas run search.toml [options] -- PROGRAM [ARGUMENT ...]", PROGRAM
    run.add_argument("--budget", type=int, metavar="N", help="stop when the whole journal holds N trials")
    run.add_argument("--workers", type=int, default=1, metavar="N", help="programs at once (default: 1)")
    run.add_argument("--timeout", type=float, metavar="SECONDS", help="fail a trial that takes longer")
    run.add_argument("--time-limit", type=float, metavar="SECONDS", help="start no trial after this")
    run.add_argument("--quiet", action="store_true", help="show no progress bar")
    ask = command("ask", "print new trials, a line of JSON each")
    ask.add_argument("-n", type=int, default=1, help="how many (default: 1)")
    tell = command("tell", "record a trial's result", id=True)
    tell.add_argument("values", nargs="+", metavar="NAME=VALUE", help="one for each outcome")
    tell.add_argument("--info", action="append", default=[], metavar="NAME=TEXT", help="another fact to keep")
    fail = command("fail", "record that a trial's point is bad", id=True)
    fail.add_argument("reason", nargs="*")
    command("release", "have a pending trial handed out again", id=True)
    retract = command("retract", "withdraw a wrong result", id=True)
    retract.add_argument("reason", nargs="*")
    add = command("add", "add earlier results from a CSV file: all of them, or none")
    add.add_argument("file", type=Path, help="with columns named after the variables and outcomes")
    add.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark, if the file leaves it open")
    add.add_argument("--encoding", help="such as cp1252, if it is neither UTF-8 nor UTF-16")
    front = command("front", "print the results that no other beats", reads=True)
    trials = command("trials", "print all trials", reads=True)
    trials.add_argument("--status", choices=["pending", "done", "failed"], help="only these")
    for table in (front, trials):
        table.add_argument("--csv", action="store_true", help="as CSV, with every digit")
    report = command("report", "write an HTML report", reads=True)
    report.add_argument("-o", "--output", type=Path, default=Path("report.html"), help="default: report.html")
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    extra = {}
    if words[:1] == ["run"] and "--" in words:
        words, extra["program"] = words[: words.index("--")], words[words.index("--") + 1 :]
    top = parser()
    options, left = top.parse_known_args(words or ["--help"])
    if options.command == "run" and not extra.get("program"):
        top.error("put the program after --, as in: cenas run search.toml --budget 100 -- ./simulate {x}")
    if left:
        top.error(f"unknown arguments: {' '.join(left)}; see cenas {options.command} --help")

    from cenas_core.cli import commands
    from cenas_core.trial import Exhausted

    if arguments is None:
        gc.freeze()  # the process is ours, and need not search its modules for garbage when it ends
    try:
        getattr(commands, vars(options).pop("command"))(**vars(options), **extra)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("cenas: interrupted. The results so far are in the journal.", file=sys.stderr)
        return 130
    except (Exhausted, ValueError, TypeError, OSError, ImportError, RuntimeError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"cenas: {cause}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return 3 if isinstance(error, Exhausted) else 1
    return 0
