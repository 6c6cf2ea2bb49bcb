"""Architecture search on a Ray cluster with your own training code: each candidate is trained briefly from scratch.

    python examples/nas_on_ray.py                  # on a private Ray on this machine
    python examples/nas_on_ray.py --ray HOST:6379  # on your cluster

For the whole job, from images to trained models, call `cenas_nas.search(data, out, ray=ADDRESS)`.
"""

import argparse

import torch
from sklearn.datasets import load_digits

from cenas_core import CENAS, Optimizer, run
from cenas_nas import Genotype, Network, Plan, RayEvaluator, canonical, count, search_space

parser = argparse.ArgumentParser()
parser.add_argument("--ray")
parser.add_argument("--budget", type=int, default=60)
parser.add_argument("--steps", type=int, default=60)
args = parser.parse_args()

pixels, digits = load_digits(return_X_y=True)
plan = Plan(image=(1, 8, 8), classes=10, width=4, depth=3)


def setup():
    """Runs once in each worker, which gets the images from this process."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.tensor(pixels / 16, device=device).float().view(-1, *plan.image), torch.tensor(digits, device=device)


def evaluate(data, params):
    images, labels = data
    torch.manual_seed(0)
    network = Network(Genotype.from_params(params), plan).to(images.device)
    optimizer = torch.optim.AdamW(network.parameters(), 0.01)
    for batch in torch.randint(1400, (args.steps, 64)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimizer.step()
    return (network.eval()(images[1400:]).argmax(1) == labels[1400:]).float().mean().item()


opt = Optimizer(
    search_space(),
    objectives={"accuracy": "max", "params": "min"},
    known={"params": lambda params: count(Genotype.from_params(params), plan).params},
    canonical=canonical,
    strategy=CENAS(population_size=10),
    seed=0,
)
run(opt, RayEvaluator(evaluate, setup=setup, address=args.ray), budget=args.budget)
for trial in opt.front():
    print(f"trial {trial.id}: {trial.values['accuracy']:.1%} with {trial.values['params']:,.0f} parameters")
