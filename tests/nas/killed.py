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
from cenas_nas.scoring.scorers import Scorer
from cenas_nas.training.loop import Trainer

for late in ("sklearn.datasets", "sklearn.svm", "torch._dynamo"):  # or each life would import them anew
    __import__(late)
out, options, log = Path(sys.argv[1]), json.loads(sys.argv[2]), sys.stdout
sys.stdout = sys.stderr
torch.set_num_threads(1)
replace, score, done = Path.replace, Scorer.__call__, []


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


def train_a_slice(trainer, *_):
    for _ in range(min(trainer.steps // 2 + 1, trainer.steps - trainer.steps_done)):
        trainer.step()


Path.replace, Scorer.__call__, Trainer.train = replace_once, score_seven, train_a_slice
while child := os.fork():
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(file=log, flush=True)
    if status != -signal.SIGKILL:
        sys.exit(status)
search("digits", out, ray=False, **options)
