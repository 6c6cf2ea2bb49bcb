"""A Ray of our own, which stays on this machine."""

import logging
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import ray

from cenas_core.runner.processes import usable_cores

WATCHED = "2.61"  # the release of Ray that tests/nas/test_private_ray.py has seen stay on loopback


def is_watched() -> bool:
    """Whether the installed Ray is known to stay on this machine under `private_settings`."""
    return ray.__version__.startswith(f"{WATCHED}.")


@contextmanager
def private_settings(home: str) -> Iterator[None]:
    """A Ray node that starts under these listens on loopback only and contacts no other host. `home` must outlive it.

    Even with usage statistics off, Ray reports that they are off, and it asks the cloud metadata service where it
    runs unless it finds a cluster configuration in its home folder. No public option stops that, and another release
    may do more, so it is refused.
    """
    if not is_watched():
        raise RuntimeError(
            f"a private Ray is known to contact no other host only in Ray {WATCHED}, and this is {ray.__version__}. "
            f'Run pip install "ray=={WATCHED}.*", or start a Ray yourself and give its address'
        )
    from ray._private import ray_constants
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    ensure_token_if_auth_enabled()  # in the real home, as ray.init would, since this process keeps it for good
    token = Path.home() / ".ray" / "auth_token"
    settings = {
        "HOME": home,
        "USERPROFILE": home,
        "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` put Ray
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_worker_niceness": "0",  # at Ray's 15, any other busy process starves the workers
    }
    if token.exists():
        settings["RAY_AUTH_TOKEN_PATH"] = os.environ.get("RAY_AUTH_TOKEN_PATH", str(token))
    # Ray read the loopback setting when it was imported. Under `uv run` it would copy the project.
    constants = mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
    with mock.patch.dict(os.environ, settings), constants:
        yield


@contextmanager
def private_ray() -> Iterator[None]:
    """Starts one, with this job's cores, and stops it at the end."""
    users_home = {"env_vars": {"HOME": str(Path.home())}}  # the user's code keeps the user's caches and settings
    with tempfile.TemporaryDirectory(prefix="cenas-ray-") as home:
        try:
            with private_settings(home):
                ray.init(
                    "local",
                    num_cpus=usable_cores(),
                    include_dashboard=False,
                    resources={"TPU": 0},  # on finding one, it would ask the metadata service about it
                    runtime_env=users_home,
                    logging_level=logging.WARNING,
                )
            yield
        finally:
            ray.shutdown()
