"""Runs a search in one process after another, each killed with SIGKILL soon after it has saved something.

Prints, for each life, what it did: the files that it completed, and the candidates that it scored.
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch

from cenas_nas import search
from cenas_nas.runs import jobs
from cenas_nas.scoring.cells import SupernetScorer

for late in ("sklearn.datasets", "sklearn.svm", "torch._dynamo"):  # or each life would import them anew
    __import__(late)
out, options, log = Path(sys.argv[1]), json.loads(sys.argv[2]), sys.stdout
sys.stdout = sys.stderr
torch.set_num_threads(1)
replace, score, done = Path.replace, SupernetScorer.__call__, []


def note(what, fatal):
    if fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    done.append(what)
    print(what, end=" ", file=log, flush=True)


def replace_once(aside, path):
    note(path.name, fatal=done and path.suffix != ".npy" and not done[-1].endswith(".npy"))
    return replace(aside, path)


def score_seven(scorer, params):
    note("score", fatal=done.count("score") == 7)
    return score(scorer, params)


def in_two_turns(pace, progress, share_left):
    return 0.51, 0


Path.replace, SupernetScorer.__call__, jobs._Pace.next_turn = replace_once, score_seven, in_two_turns
while child := os.fork():
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(file=log, flush=True)
    if status != -signal.SIGKILL:
        sys.exit(status)
search("digits", out, ray=False, **options)
