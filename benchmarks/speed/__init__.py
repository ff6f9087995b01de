"""rigctl beside its peers, interleaved, on seeded synthetic inputs. Each module has a `main`."""

import time

import numpy as np

RNG = np.random.default_rng(2027)


def race(name, ours, peer_name, peer, rounds=5):
    seconds = {ours: [], peer: []}
    for _ in range(rounds):
        for work, times in seconds.items():
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    mine, theirs = (np.median(times) for times in seconds.values())
    print(f"{name}: {1000 * mine:.3g} ms; {peer_name} {1000 * theirs:.4g} ms; {theirs / mine:.1f}x")
