"""The `cenas` command. Nothing heavy is imported until its arguments are known to be right."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

from cenas_core.cli.arguments import parser

MISTAKE, EXHAUSTED, INTERRUPTED, BROKEN_PIPE = 1, 3, 130, 141  # exit codes; argparse's own is 2


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(list(sys.argv[1:] if arguments is None else arguments))

    from cenas_core.cli import commands
    from cenas_core.trial import Exhausted

    if arguments is None:
        gc.freeze()  # the process is ours, and need not search its modules for garbage when it ends
    try:
        getattr(commands, options.pop("command"))(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except KeyboardInterrupt:
        print("cenas: interrupted. The results so far are in the journal.", file=sys.stderr)
        return INTERRUPTED
    except (Exhausted, ValueError, TypeError, OSError, ImportError, RuntimeError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"cenas: {cause}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return EXHAUSTED if isinstance(error, Exhausted) else MISTAKE
    return 0


def _parse(words: list[str]) -> dict[str, Any]:
    program: list[str] = []
    if words[:1] == ["run"] and "--" in words:
        split = words.index("--")
        words, program = words[:split], words[split + 1 :]
    top = parser()
    options, left = top.parse_known_args(words or ["--help"])
    if options.command == "run":
        if not program:
            top.error("put the program after --, as in: cenas run search.toml --budget 100 -- ./simulate {x}")
        options.program = program
    if left:
        top.error(f"unknown arguments: {' '.join(left)}; see cenas {options.command} --help")
    return vars(options)
