"""Which Ray is used: the one that this process is connected to, one at an address, or a private one."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import ray

from cenas_nas.cluster.private import is_watched, private_ray


class _Connection(ExitStack):
    """What we have started or joined. All open `ray_cluster`s share it, and the last one closes it."""

    users = 0
    private_address: str | None = None

    def open(self, address: str | None) -> None:
        with ExitStack() as stack:
            if address:
                stack.callback(ray.shutdown)  # only disconnects
                ray.init(address, logging_level=logging.WARNING)
            else:
                stack.enter_context(private_ray())
                stack.callback(setattr, self, "private_address", None)
                self.private_address = ray.get_runtime_context().gcs_address
            self.push(stack.pop_all())


_connection = _Connection()


def _to_join(address: str | None) -> str | None:
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address in ("", "local") else address


def is_private(address: str | None) -> bool:
    """Whether the workers would be ours alone, on this machine. A Ray that the user has connected is not private."""
    if not ray.is_initialized():
        return not _to_join(address)
    ours = _connection.private_address
    return ours is not None and ours == ray.get_runtime_context().gcs_address


def ray_is_usable(address: str | None) -> bool:
    """False if it would take a private Ray, and the installed release is not known to stay on this machine."""
    return bool(ray.is_initialized() or _to_join(address) or is_watched())


@contextmanager
def ray_cluster(address: str | None = None) -> Iterator[None]:
    """Uses the Ray that this process is connected to, or joins `address` (or RAY_ADDRESS), and leaves either running.

    Otherwise it starts a private Ray, which contacts no other host and is stopped at the end.
    """
    if not ray.is_initialized():
        _connection.open(_to_join(address))
    elif address and address.count(":") == 1 and "/" not in address:
        present = ray.get_runtime_context().gcs_address
        if present.rpartition(":")[2] != address.rpartition(":")[2]:  # a host has many names, so compare the ports
            raise ValueError(f"this process is connected to the Ray at {present}; ray.shutdown() to join {address}")
    _connection.users += 1
    try:
        yield
    finally:
        _connection.users -= 1
        if not _connection.users:
            _connection.close()
