"""Installs the last commit as a new user would, and uses it: python -m benchmarks.install [--nas]

A wheel and a git URL each go into a new environment outside the checkout. With --nas, the extra is then installed in
the same way (several GB), and runs the digits search.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
ALONE = """
import importlib.resources, importlib.util, sys, cenas_core
assert cenas_core.__file__.startswith(sys.prefix), cenas_core.__file__
assert not any(map(importlib.util.find_spec, ["torch", "ray", "plotly", "optuna", "pandas"]))
for file in ["cenas_core/py.typed", "cenas_nas/py.typed", "cenas_core/__init__.pyi", "cenas_core/report/page.html"]:
    assert (importlib.resources.files("cenas_core").parent / file).is_file(), file
"""


def call(*command, cwd, says=None):
    """With `says`, the command must fail with that advice."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if (says not in done.stderr or not done.returncode) if says else done.returncode:
        raise SystemExit(f"FAILED: {command}\n{done.stdout}{done.stderr}")
    print(
        "refused with advice:" if says else "ok:",
        " ".join(" ".join(map(str, command)).split()).replace(f"{cwd}/", "")[:110],
        flush=True,
    )


def check(source, clone, folder, nas):
    shutil.copytree(clone / "examples/beam", folder)
    call(sys.executable, "-m", "venv", "env", cwd=folder)
    python, pip, cenas, cenas_nas = (folder / "env/bin" / name for name in ("python", "pip", "cenas", "cenas-nas"))
    call(pip, "install", "--no-compile", f"cenas @ {source}", cwd=folder)
    call(python, "-c", ALONE, cwd=folder)
    loop = re.search(
        r"```python\n(.*?)```", "".join((clone / p).read_text() for p in ("README.md", "docs/loop.md")), re.S
    )
    call(python, "-c", loop[1], cwd=folder)
    program = ["./simulate.sh", "{width}", "{height}", "{metal}"]
    call(cenas, "run", "search.toml", "--budget", "20", "--workers", "2", "--", *program, cwd=folder)
    search = [cenas_nas, "search", "--data", "digits", "--out", "digits"]
    table = "import cenas_core; cenas_core.read_journal('beam.jsonl').to_dataframe()"
    call(cenas, "report", "search.toml", cwd=folder, says='pip install ".[report]"')
    call(python, "-c", table, cwd=folder, says='pip install ".[pandas]"')
    call(python, "-c", "import cenas_core.integrations.optuna", cwd=folder, says='pip install ".[optuna]"')
    call(*search, cwd=folder, says='pip install ".[nas]"')
    call(pip, "install", "--no-compile", f"cenas[{'nas' if nas else 'report'}] @ {source}", cwd=folder)
    call(cenas, "report", "search.toml", cwd=folder)
    if nas:
        call(*search, cwd=folder)
    shutil.rmtree(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nas", action="store_true", help="also install the nas extra, and run the digits search")
    parser.add_argument("--only", choices=["wheel", "git"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        top = Path(temporary)
        call("git", "clone", ROOT, "clone", cwd=top)
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "./clone", cwd=top)
        sources = {"wheel": next(top.glob("*.whl")).as_uri(), "git": f"git+file://localhost{top}/clone"}
        for name in [options.only] if options.only else sources:
            check(sources[name], top / "clone", top / name, options.nas)
