"""An Evaluator of your own, on threads. One for a job queue or a web service has the same four members."""

import concurrent.futures
import time

from cenas_core import Lost, Optimizer, Real, Result, attempt, run


class Threads:
    def __init__(self, evaluate, capacity):
        self.evaluate, self.capacity = evaluate, capacity
        self.pool = concurrent.futures.ThreadPoolExecutor(capacity)
        self.running = {}

    def submit(self, trial):
        # `attempt` turns what the function returns or raises into a Result, Failed or Lost.
        self.running[self.pool.submit(attempt, self.evaluate, trial.params)] = trial

    def wait(self):
        ended, _ = concurrent.futures.wait(self.running, return_when="FIRST_COMPLETED")
        return [(self.running.pop(future), future.result()) for future in ended]

    def close(self):
        self.pool.shutdown(wait=False, cancel_futures=True)
        return [(trial, future.result()) for future, trial in self.running.items() if future.done()]


outages = [ConnectionError("the service is restarting")]


def call_service(params):
    """Stands for a remote simulator, which is down once."""
    time.sleep(0.01)
    try:
        return Lost(str(outages.pop()))  # not the point's fault, so `run` tries it again
    except IndexError:
        return Result((params["x"] - 1) ** 2 + (params["y"] + 2) ** 2, info={"solver": "v2"})


opt = Optimizer({"x": Real(-5, 5), "y": Real(-5, 5)}, {"error": "min"}, seed=0)
run(opt, Threads(call_service, capacity=4), budget=24)
print(opt.best())
