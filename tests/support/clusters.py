"""Makes one report locally and on a Dask cluster."""

import os
import subprocess
import sys
from contextlib import ExitStack
from unittest import mock

import numpy as np
from distributed import Client, LocalCluster

import rigctl


def study(folder, n_sessions):
    """Cells that follow white noise, each with its own lag."""
    rng, times = np.random.default_rng(0), np.arange(20_000) / 1000
    for k in range(n_sessions):
        x = rng.standard_normal(len(times))
        np.savez(path := folder / "cell.npz", pid=x, spikes_s=times[x > 1.5] + 0.0105 + k / 1000)
        sources = {"stimulus": f"{path}:pid", "spikes": f"{path}:spikes_s"}
        out, subject = folder / "study" / f"cell{k}.zarr", {"id": f"fly{k}"}
        rigctl.import_files(out, rate_hz=1000, subject=subject, **sources)
    return folder / "study"


def report(sessions, out, **options):
    """With a cache of its own, so that all of the work is done."""
    with mock.patch.dict(os.environ, RIGCTL_CACHE=f"{out}-cache"):
        rigctl.analyze(sessions, out, overrides={"lnp.kernel_s": 0.1}, **options)
    return {str(p.relative_to(out)): p.read_bytes() for p in out.rglob("*") if p.is_file()}


def local_and_distributed(folder, n_sessions, kill):
    sessions, killed = study(folder, n_sessions), []
    local = report(sessions, folder / "local")
    private = {"host": "127.0.0.1", "dashboard_address": None}
    with ExitStack() as stack:
        cluster = stack.enter_context(
            LocalCluster(
                n_workers=0,
                processes=True,
                **private,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            )
        )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        command += ["--dashboard-address=127.0.0.1:0", f"--local-directory={folder}"]
        workers = []
        for k in range(2):
            worker = subprocess.Popen([*command, f"--name=w{k}"], stderr=subprocess.DEVNULL)
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            workers.append(worker)
        client.wait_for_workers(2, timeout=120)
        known = client.scheduler_info()["workers"]
        first = next(address for address, about in known.items() if about["name"] == "w0")

        def kill_a_busy_worker(what, share):
            if (
                kill
                and not killed
                and "cluster" in what
                and share > 0
                and client.processing()[first]
            ):
                workers[0].kill()
                killed.append(first)

        there = report(
            sessions,
            folder / "there",
            scheduler=cluster.scheduler_address,
            on_progress=kill_a_busy_worker,
        )
    return {
        "files": len(local),
        "files that differ": sorted(n for n in local | there if local.get(n) != there.get(n)),
        "workers killed at work": len(killed),
    }
