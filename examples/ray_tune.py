"""Ray Tune with a strategy of ours, through OptunaSearch. It needs: pip install ".[nas,optuna]" "ray[tune]"."""

from pathlib import Path

from optuna.distributions import FloatDistribution, IntDistribution
from ray import tune
from ray.tune.search.optuna import OptunaSearch

from cenas_core.integrations.optuna import CenasSampler
from cenas_nas import ray_cluster


def train(config):
    return {"loss": (config["rate"] - 0.3) ** 2 + 1 / config["width"], "size": config["width"] ** 2}


space = {"rate": FloatDistribution(0, 1), "width": IntDistribution(4, 64, log=True)}
sampler = CenasSampler(search_space=space, seed=0)
search = OptunaSearch(space, metric=["loss", "size"], mode=["min", "min"], sampler=sampler)

with ray_cluster():  # the cluster at RAY_ADDRESS, or a private one on this machine
    results = tune.Tuner(
        train,
        tune_config=tune.TuneConfig(search_alg=search, num_samples=8, max_concurrent_trials=1, reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(Path("ray_results").resolve()), verbose=0),
    ).fit()
print(results.get_best_result("loss", "min").config)
