"""rigctl beside its peers, interleaved, on synthetic inputs. Each module has a `main`."""

import os
import time

import numpy as np
from threadpoolctl import threadpool_limits

# New each time, so that nothing can be tuned to the inputs.
SEED = int(os.environ.get("RIGCTL_SEED") or np.random.default_rng().integers(10**6))
RNG = np.random.default_rng(SEED)


def race(name, ours, peer_name, peer, rounds=5, between=lambda: None):
    """Prints the median times. Gives both contenders' median wall and CPU seconds.

    Threads of BLAS and OpenMP can do more harm than good, so the peer gets the better of both ways.
    """
    seconds = [[], [], []]
    for _ in range(rounds):
        for work, threads, times in zip((ours, peer, peer), (None, None, 1), seconds, strict=True):
            between()
            with threadpool_limits(threads):
                time.sleep(0.2)  # idle threads spin for a while, which would slow the next in turn
                start = np.array([time.perf_counter(), time.process_time()])
                work()
                times.append([time.perf_counter(), time.process_time()] - start)
    mine, *either = np.median(seconds, axis=1)
    theirs = np.min(either, axis=0)
    times_ms = f"{1000 * mine[0]:,.1f} ms; {peer_name} {1000 * theirs[0]:,.1f} ms"
    print(f"{name}: {times_ms}; {theirs[0] / mine[0]:.1f}x", flush=True)
    return np.array([mine, theirs])
