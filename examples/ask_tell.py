"""A plain ask/tell loop: design a light, strong can that holds a litre."""

import math

from cenas_core import Choice, Optimizer, Real

DENSITY = {"steel": 7.8, "aluminium": 2.7}
STIFFNESS = {"steel": 200, "aluminium": 69}


def mass(p):
    """Known without an experiment, so it is declared as a formula."""
    return 2 * math.pi * p["radius"] * (p["radius"] + p["height"]) * p["wall"] * DENSITY[p["metal"]]


def crush_test(p):
    """Stands for the expensive part: a simulation, or a day in the lab."""
    if p["wall"] < p["radius"] / 500:
        raise RuntimeError("the wall tore while it was formed")
    return STIFFNESS[p["metal"]] * p["wall"] ** 2 * 1e3 / (1 + (p["height"] / p["radius"] / 6) ** 2)


opt = Optimizer(
    space={
        "radius": Real(3, 10),
        "height": Real(5, 25),
        "wall": Real(0.01, 0.1, log=True),
        "metal": Choice(["steel", "aluminium"]),
    },
    objectives={"strength": "max", "mass": "min"},
    known={"mass": mass, "volume": lambda p: math.pi * p["radius"] ** 2 * p["height"]},
    constraints={"volume": (1000, None)},
    seed=0,  # with journal="can.jsonl" as well, the search would outlive this process
)

while len(opt.trials) < 30:
    trial = opt.ask()
    try:
        strength = crush_test(trial.params)
    except RuntimeError as error:
        opt.fail(trial, error)
    else:
        opt.tell(trial, {"strength": strength})

print(opt.front())
print("The best compromise:", opt.knee())
