"""The commands and their options. Each option is a parameter of the function with its command's name."""

import argparse
from pathlib import Path

EXAMPLE = """\
a search.toml:
  objectives = { accuracy = "max", size = "min" }

  [space]
  lr = { type = "real", low = 1e-5, high = 1e-1, log = true }
  depth = { type = "integer", low = 2, high = 12 }
  solver = { type = "choice", values = ["sgd", "adam"] }

a search with a program:
  cenas run search.toml --budget 100 --workers 4 -- ./simulate --lr {lr} --depth {depth} --solver {solver}

a round of experiments by hand:
  cenas ask search.toml -n 8 --csv -o week1.csv
  cenas add search.toml week1.csv
"""
PROGRAM = """\
In the program's arguments, {NAME} is the value of a variable or a formula, {id} the trial's id,
{dir} its own folder, and {params} a JSON file of all its values. No shell is involved.

The program prints its result as a line of JSON, such as {"accuracy": 0.93}, and the last one counts.
If the search has steps, a line with "step" reports progress, and a poor trial is stopped early.
{"error": "why"} marks a bad point. Exit code 75 releases the trial, and any other but 0 fails it.
"""
SHEET = """\
A row with an id ends that trial, at the settings in the row. A row without one is a result from
elsewhere. An empty result can be filled in later, and a status column may say failed or cancelled.
Rows that the journal already has are skipped, so the same sheet can be added again and again.
"""
STATUSES = ["pending", "done", "failed", "stopped", "cancelled"]
PAIR = "NAME=VALUE"


class Parser(argparse.ArgumentParser):
    """Its subcommands are of this class too, and have the options that several of them share."""

    def __init__(self, prog: str, **options: object) -> None:
        options["formatter_class"] = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, **options)  # type: ignore[arg-type]

    def pairs(self, flag: str, help: str, metavar: str = PAIR) -> None:
        self.add_argument(flag, action="extend", nargs="+", default=[], metavar=metavar, help=help)

    def switch(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", help=help)

    def trial_id(self) -> None:
        self.add_argument("id", type=int, help="the trial's id, as ask gave it")

    def csv_output(self, help: str = "as CSV, with every digit") -> None:
        self.switch("--csv", help)
        self.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the CSV to this new file")
        self.add_argument(
            "--decimal", choices=["point", "comma"], default="point", help="in the CSV; comma also gives semicolons"
        )


def parser() -> Parser:
    top = Parser("cenas", description="Decides what to try next.", epilog=EXAMPLE)
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str, reads: bool = False) -> Parser:
        sub = commands.add_parser(name, help=text, description=text)
        sub.add_argument("search", type=Path, help="the search's TOML file" + (", or its journal" if reads else ""))
        return sub

    run = command("run", "start a program for each trial")
    run.usage, run.epilog = "cenas run search.toml [options] -- PROGRAM [ARGUMENT ...]", PROGRAM
    run.add_argument("--budget", type=int, metavar="N", help="stop when the whole journal holds N evaluations")
    run.add_argument("--workers", type=int, default=1, metavar="N", help="programs at once (default: 1)")
    run.add_argument("--timeout", type=float, metavar="SECONDS", help="fail a trial that takes longer")
    run.add_argument("--time-limit", type=float, metavar="SECONDS", help="start no trial after this")
    run.add_argument("--patience", type=int, metavar="N", help="end after N evaluations without a gain")
    run.add_argument("--confirm", type=int, default=0, metavar="N", help="spend the last N on repeats of the best")
    run.switch("--quiet", "show no progress bar")

    ask = command("ask", "print new trials, a line of JSON each or a sheet to fill in")
    ask.add_argument("-n", type=int, default=1, help="how many (default: 1)")
    ask.pairs("--fixed", "hold these variables, as in temp=55")
    ask.csv_output("as a sheet to fill in, which add takes back")

    enqueue = command("enqueue", "have a point of your own asked next")
    enqueue.add_argument("params", nargs="+", metavar=PAIR, help="the search chooses any variable that is left out")
    enqueue.add_argument("--repeats", type=int, default=1, metavar="N", help="until it has N trials (default: 1)")

    tell = command("tell", "record a trial's result")
    tell.trial_id()
    tell.add_argument("values", nargs="*", metavar=PAIR, help="one for each outcome; NAME= if it is not measured yet")
    tell.pairs("--params", "settings that were made differently from how they were asked")
    tell.add_argument("--info", action="append", default=[], metavar="NAME=TEXT", help="another fact to keep")
    tell.add_argument("--seconds", type=float, help="how long it took")
    tell.add_argument("--step", type=int, metavar="N", help="report progress; prints 'continue', or how it ended")
    tell.switch("--correct", "replace values or settings of a trial that has ended")
    tell.switch("--force", "take a setting that looks like a typing mistake")

    add = command("add", "record the results in a CSV file: all of them, or none")
    add.epilog = SHEET
    add.add_argument("file", type=Path, help="with columns named after the variables and outcomes")
    add.switch("--correct", "where a row differs from the journal, the row is right")
    add.switch("--repeat", "a row without an id that differs from the journal is a new experiment")
    add.switch("--force", "take numbers that look like typing mistakes")
    add.pairs("--column", "the column for a variable or an outcome, as in loss=values_0", "NAME=TITLE")
    add.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark, if the file leaves it open")
    add.add_argument("--encoding", help="such as cp1252, if it is neither UTF-8 nor UTF-16")

    for name, text in [("fail", "record that a trial's point is bad"), ("retract", "withdraw a wrong result")]:
        verdict = command(name, text)
        verdict.trial_id()
        verdict.add_argument("reason", nargs="*")
    command("release", "have a pending trial handed out again").trial_id()

    cancel = command("cancel", "drop trials that will not be run; they cost no budget")
    cancel.add_argument("ids", type=int, nargs="*", metavar="ID")
    cancel.switch("--pending", "all that are pending")

    retry = command("retry", "have failed trials handed out again; the failure was not the point's fault")
    retry.add_argument("ids", type=int, nargs="*", metavar="ID")
    retry.switch("--timed-out", "all that timed out")
    retry.switch("--failed", "all that failed")

    command("front", "print the results that no other beats", reads=True).csv_output()
    command("recommend", "print the trial that the model thinks best", reads=True).csv_output()

    predict = command("predict", "estimate the outcomes at a point, with 90%% intervals", reads=True)
    predict.description = "estimate the outcomes at a point, with 90% intervals"
    predict.add_argument("params", nargs="+", metavar=PAIR, help="one for each variable; or one CSV file of settings")
    predict.csv_output()

    trials = command("trials", "print all trials", reads=True)
    trials.add_argument("--status", choices=STATUSES, help="only these")
    trials.csv_output()

    report = command("report", "write an HTML report", reads=True)
    report.add_argument("-o", "--output", type=Path, default=Path("report.html"), help="default: report.html")
    report.switch("--watch", "keep the page current until Ctrl-C")
    return top
