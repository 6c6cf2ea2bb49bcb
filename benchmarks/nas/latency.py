"""How well does the table of operations' latencies predict those of whole networks?

python -m benchmarks.nas.latency
"""

import numpy as np
from scipy.stats import kendalltau

from benchmarks.nas import lab
from benchmarks.nas.ranking import GENOTYPES
from cenas_nas import Plan, count
from cenas_nas.device import Hardware
from cenas_nas.scoring import latency

if __name__ == "__main__":
    plan, device = Plan((1, 28, 28), 10, 8, 5, 2), Hardware.here().kind
    table, measured = latency.measure_table(plan, device), np.array(latency.measure(GENOTYPES, plan, device))
    estimated = np.array([latency.estimate(genotype, table) for genotype in GENOTYPES])
    taus = [kendalltau(measured, other)[0] for other in (estimated, [count(g, plan).macs for g in GENOTYPES])]
    spread, error = f"{measured.min():.2f} to {measured.max():.2f} ms", np.mean(abs(estimated / measured - 1))
    lab.show(["Measured", "Mean error", "τ", "τ of MACs"], [[spread, f"{error:.1%}", *(f"{tau:.2f}" for tau in taus)]])
