"""rigctl beside its peers, interleaved, on synthetic inputs. Each module has a `main`."""

import os
import time

import numpy as np

# New each time, so that nothing can be tuned to the inputs.
SEED = int(os.environ.get("RIGCTL_SEED") or np.random.default_rng().integers(10**6))
RNG = np.random.default_rng(SEED)


def race(name, ours, peer_name, peer, rounds=5, between=lambda: None):
    """Prints the median times. Gives both contenders' median wall and CPU seconds."""
    seconds = {ours: [], peer: []}
    for _ in range(rounds):
        for work, times in seconds.items():
            between()
            time.sleep(0.2)  # a BLAS's threads spin for a while, which would slow the next in turn
            start = np.array([time.perf_counter(), time.process_time()])
            work()
            times.append([time.perf_counter(), time.process_time()] - start)
    (mine, _), (theirs, _) = medians = np.median(list(seconds.values()), axis=1)
    print(f"{name}: {1000 * mine:.3g} ms; {peer_name} {1000 * theirs:.4g} ms; {theirs / mine:.1f}x")
    return medians
