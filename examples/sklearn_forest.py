"""Tunes a random forest for accuracy and prediction time. Run it again, and it carries on from forest.jsonl."""

import timeit

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from cenas_core import Choice, Integer, Optimizer, Real, run

X_train, X_valid, y_train, y_valid = train_test_split(*load_digits(return_X_y=True), random_state=0)


def evaluate(params):
    model = RandomForestClassifier(**params, random_state=0).fit(X_train, y_train)
    seconds = min(timeit.repeat(lambda: model.predict(X_valid), number=1, repeat=3))
    return {"accuracy": model.score(X_valid, y_valid), "milliseconds": 1000 * seconds}


opt = Optimizer(
    space={
        "n_estimators": Integer(1, 50, log=True),
        "max_depth": Integer(2, 16),
        "max_features": Real(0.02, 0.3, log=True),
        "criterion": Choice(["gini", "entropy"]),
    },
    objectives={"accuracy": "max", "milliseconds": "min"},
    seed=0,
    journal="forest.jsonl",
)
run(opt, evaluate, budget=24)
print(opt.front())
print("The best compromise:", opt.knee())
