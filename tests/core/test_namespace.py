"""What importing the core gives, and what it leaves alone."""

import subprocess
import sys

SCRIPT = """
import sys
import cenas_core
assert "numpy" not in sys.modules
from cenas_core import Optimizer
assert {"CENAS", "Bayes", "MOCMAES", "run"} <= set(vars(cenas_core))
assert not {"torch", "ray", "sklearn", "plotly", "optuna", "scipy.linalg"} & set(sys.modules)
"""


def test_one_public_name_brings_all_and_no_heavy_library():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
