"""Draws docs/front.png, the README's picture, from a search of examples/beam: python -m benchmarks.picture

It needs Chromium.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

from cenas_core.cli import main
from cenas_core.report import plot_front

ROOT = Path(__file__).parents[1].resolve()
WIDTH, HEIGHT = 760, 380
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in ("search.toml", "simulate.sh"):
            shutil.copy(ROOT / "examples/beam" / name, name)
        main(["run", "search.toml", "--budget", "40", "--", "./simulate.sh", "{width}", "{height}", "{metal}"])
        figure = plot_front("beam.jsonl").update_layout(width=WIDTH, height=HEIGHT, margin_t=35)
        figure.write_html("front.html", config={"displayModeBar": False})
        flags = [*FLAGS.split(), "disable-sync", "host-resolver-rules=MAP * ~NOTFOUND", "user-data-dir=profile"]
        flags += ["window-size=1000,700", "force-device-scale-factor=1.5", "screenshot=page.png"]
        flags += ["no-sandbox"] * (os.geteuid() == 0)
        command = ["chromium", *(f"--{flag}" for flag in flags), Path("front.html").resolve().as_uri()]
        subprocess.run(command, check=True, capture_output=True)
        picture = Image.open("page.png").crop((0, 0, WIDTH * 3 // 2 + 12, HEIGHT * 3 // 2 + 12))
        picture.quantize(128).save(ROOT / "docs/front.png", optimize=True)
