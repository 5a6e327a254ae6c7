"""Joining a Ray cluster, or starting one that listens only on loopback and sends nothing anywhere."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from attribution.core.errors import InputError, first_line
from attribution.core.runner import Execution
from attribution_flows.same_origin import is_loopback

LOCAL_CPU_WORKERS = 2
OBJECT_STORE_BYTES = 100 * 2**20
"""Shards pass through the home, not through Ray, which would reserve a third of the memory."""
CLUSTER_FILE = "ray_bootstrap_config.yaml"
HOME_VARIABLES = ("HOME", "USERPROFILE")
LOCAL_SETTINGS = {
    # Ray's switch for a single machine, on any system. Without it, even 127.0.0.1 means every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


def require_ray() -> None:
    if not find_spec("prefect_ray"):
        raise InputError(
            "--executor ray needs an extra. Run `pip install prefect-ray`, or pass --executor local."
        )


@contextmanager
def connected(execution: Execution) -> Iterator[dict[str, Any]]:
    """Yields the Ray options for a shard."""
    if not execution.ray_address:
        os.environ.update(LOCAL_SETTINGS)  # Ray reads them on import.
    import ray

    # It must outlive the cluster, which reads its file some time after starting.
    ray_home = TemporaryDirectory(prefix="attribution-ray-", ignore_cleanup_errors=True)
    try:
        if execution.ray_address:
            _join(execution.ray_address)
        else:
            _start(execution.workers, Path(ray_home.name))
        nodes = [node for node in ray.nodes() if node["Alive"]]
        _require_shared_server({node["NodeManagerAddress"] for node in nodes})
        default = len(nodes) if execution.ray_address else LOCAL_CPU_WORKERS
        yield shard_options([node["Resources"] for node in nodes], execution.workers, default)
    finally:
        ray.shutdown()
        ray_home.cleanup()


def shard_options(nodes: list[dict[str, float]], workers: int | None, cpu_workers: int) -> dict[str, Any]:
    """A GPU each where there are any, and a share of the cores that leaves room for this many workers."""
    with_gpus = [node for node in nodes if node.get("GPU")]
    usable = [node for node in with_gpus or nodes if node.get("CPU")] or [{"CPU": 1}]
    if with_gpus and not workers:
        cores = min(node["CPU"] // node.get("GPU", 1) for node in usable)
    else:
        share = sum(node["CPU"] for node in usable) // (workers or cpu_workers)
        cores = min(share, *(node["CPU"] for node in usable))
    # By default a worker that has used a GPU ends with its task, and the next would load the model again.
    return {"num_cpus": max(1, int(cores)), "num_gpus": int(bool(with_gpus)), "max_calls": 0}


def _start(workers: int | None, ray_home: Path) -> None:
    import ray
    import torch

    from attribution.core.devices import usable_cards

    workers = workers or usable_cards() or LOCAL_CPU_WORKERS
    # Even with its dashboard and statistics off, Ray asks the clouds' metadata addresses where it is running,
    # unless its home folder holds a cluster file. So its own processes get such a folder.
    (ray_home / CLUSTER_FILE).write_text("{}")
    usual_home = dict.fromkeys(HOME_VARIABLES, str(Path.home()))
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # Else it is sought in both homes.
    with _home_at(ray_home):
        ray.init(
            "local",
            num_cpus=workers * max(1, torch.get_num_threads() // workers),
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            log_to_driver=False,
            logging_level=logging.ERROR,
            runtime_env={"env_vars": usual_home},  # Where the workers find downloaded models.
        )


@contextmanager
def _home_at(folder: Path) -> Iterator[None]:
    before = {name: os.environ[name] for name in HOME_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(HOME_VARIABLES, str(folder)))
    try:
        yield
    finally:
        for name in HOME_VARIABLES:
            del os.environ[name]
        os.environ.update(before)


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(
            f"--ray-address {address} cannot be joined ({first_line(error)}). "
            "Start that cluster, or pass --ray-address local."
        ) from error


def _require_shared_server(machines: set[str]) -> None:
    if len(machines) > 1 and is_loopback(urlsplit(os.environ.get("PREFECT_API_URL", "")).hostname):
        raise InputError(
            "The cluster's other machines cannot reach a Prefect server on loopback. "
            "Set PREFECT_API_URL to one that they can all reach."
        )
