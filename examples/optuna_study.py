"""An ordinary Optuna study, in which one line has changed."""

import optuna

from cenas_core.integrations.optuna import CenasSampler


def objective(trial):
    """The problem of Binh and Korn."""
    x, y = trial.suggest_float("x", 0, 5), trial.suggest_float("y", 0, 3)
    trial.set_constraint("disc", (x - 5) ** 2 + y**2 - 25)
    return 4 * x**2 + 4 * y**2, (x - 5) ** 2 + (y - 5) ** 2


study = optuna.create_study(directions=["minimize", "minimize"], sampler=CenasSampler(seed=0))
study.optimize(objective, n_trials=20)
print(f"{len(study.best_trials)} of {len(study.trials)} trials are on the front")
