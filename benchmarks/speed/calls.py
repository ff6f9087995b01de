"""Each analysis call at a usual size and at ten times that: time, and peak memory."""

import tracemalloc
from functools import partial
from timeit import timeit

import numpy as np
from scipy import ndimage, signal

from rigctl.analysis import (
    bars,
    fly_hash,
    glomeruli,
    lnp,
    manifold,
    navigation_code,
    nmf,
    odor_path,
    order_code,
    plume,
    rates,
    sniff,
    spikes,
)
from rigctl.analysis.imaging import motion, registration, rois
from rigctl.delivery import tune
from support.model_cells import N_LAGS, RATE_HZ, Cell

from . import RNG, SEED


def neurons(k):
    cell, options = Cell(SEED), {"rate_hz": RATE_HZ, "n_lags": N_LAGS}
    x = cell.stimulus(60 * k)
    times, rate = cell.spikes(x), cell.rate(x)
    for call in (lnp.sta, lnp.stc, lnp.stc_significance):
        yield f"lnp.{call.__name__}, 1 min", partial(call, x, times, **options)
    for method in lnp.METHODS:
        yield f"lnp.fit, {method}, 1 min", partial(lnp.fit, x, times, method=method, **options)
    yield "lnp.fit, with history", partial(lnp.fit, x, times, history_s=0.02, **options)
    yield "lnp.fit, 100 lags", partial(lnp.fit, x[:60_000], times, rate_hz=1000, n_lags=100 * k)
    yield "lnp.fit_response, 1 min", partial(lnp.fit_response, x, rate, **options)
    yield "Model.predict, 1 min", partial(lnp.fit(x, times, **options).predict, x)
    yield "manifold.fit, 1 min", partial(manifold.fit, [x], [rate], rate_hz=RATE_HZ)
    trials = [cell.spikes(x[:5000]) for _ in range(60 * k)]
    yield "rates.psth, 60 trials", partial(rates.psth, trials, duration_s=5)
    counts = RNG.poisson(rate[: 2000 * k].reshape(-1, 10).mean(axis=1) / 10)
    yield "bars.bars, 2 s", partial(bars.bars, counts, bin_s=0.01, n_trials=10)

    voltage, t = RNG.standard_normal(600_000 * k), np.arange(-20, 40) / 6
    for height, each in ((14, times), (7, cell.spikes(x)[::3])):
        train = rates.bin_spikes(
            each[np.diff(each, prepend=-1) > 0.003], rate_hz=1e4, n_bins=len(voltage)
        )
        voltage += height * signal.oaconvolve(train, (t**2 - 1) * np.exp(-(t**2) / 2), "same")
    yield "spikes.sort_sensillum, 1 min", partial(spikes.sort_sensillum, voltage, rate_hz=1e4)


def responses(n_trials, n_rois, times):
    since = times - np.where(RNG.random((n_rois, 1)) < 0.4, RNG.uniform(0.02, 0.2, (n_rois, 1)), 9)
    noise = RNG.normal(0, 0.02, (2, n_trials, n_rois, len(times)))
    return noise[0] + 0.15 * (1 - np.exp(-since.clip(0) / 0.05)), noise[1]


def bulb(k):
    phase = np.cumsum(3 + np.sin(np.arange(600_000 * k) / 3000)) / 1000
    breath = np.sin(2 * np.pi * phase) + RNG.normal(0, 0.05, len(phase))
    find = partial(sniff.inhalation_onsets, breath, rate_hz=1000, sensor="pressure")
    yield "sniff.inhalation_onsets, 10 min", find
    times = np.arange(-50, 41) / 100
    for name, sizes in (("250 ROIs", (10, 250 * k)), ("10 trials", (10 * k, 250))):
        dff, blanks = responses(*sizes, times)
        for method in ("recommended", "cra"):
            find = partial(glomeruli.latencies, dff, times, blanks=blanks, method=method)
            yield f"glomeruli.latencies, {method}, {name}", find
        names = np.arange(2 * len(dff)) // len(dff)
        yield f"nmf.denoise, {name}", partial(nmf.denoise, np.vstack([dff, blanks]), times, names)

    side = round(512 * k**0.5)
    spots = ndimage.gaussian_filter(1.0 * (RNG.random((side + 8, side + 8)) < 0.002), 3)
    first, second = (RNG.poisson(1000 + 2e4 * spots[d : d + side, :side]) / 1.0 for d in (0, 8))
    labels, others = rois.find_resting(first), rois.find_resting(second)
    yield "rois.find_resting, 512 x 512", partial(rois.find_resting, first)
    yield "rois.find_responsive", partial(rois.find_responsive, [first / 1000 - 1] * 3)
    yield "rois.RoiMeans", lambda: rois.RoiMeans(labels)(first)
    yield "motion.template_of", partial(motion.template_of, np.array([first] * 20, np.uint16))
    yield "registration.match_rois", partial(registration.match_rois, first, labels, second, others)


def codes(k):
    n = round(429 * k**0.5)  # ten times the pairs
    amplitudes = RNG.standard_normal((n, 8)) @ RNG.standard_normal((8, 65))
    distances = order_code.kendall_distances(amplitudes + RNG.standard_normal((n, 65)))
    yield "kendall_distances, 92,000 pairs", partial(order_code.kendall_distances, amplitudes)
    yield "embed, 92,000 pairs", partial(order_code.embed, distances, n_dims=6)
    yield "watershed, 429 points", partial(order_code.watershed, RNG.normal(size=(429 * k, 6)))

    samples = RNG.lognormal(RNG.normal(size=(16, 1)), 1.5, (16, 9000 * k))
    for call in (navigation_code.optimal_code, navigation_code.hill_code):
        yield f"{call.__name__}, 16 x 9,000", partial(call, samples, n_words=4)
    yield "navigation_code.compare", partial(navigation_code.compare, samples)
    points = RNG.uniform((5, -3), (25, 3), (16, 2))
    yield "Plume.at, 16 x 900", partial(plume.Plume(seed=1).at, points, np.arange(900 * k) / 15)

    x = RNG.exponential(size=(1000 * k, 50))
    fly = fly_hash.FlyHash(50, seed=1)
    tags = fly.tags(x)
    yield "FlyHash.tags, 1,000 odors", partial(fly.tags, x)
    yield "NoveltyFilter.present", lambda: fly_hash.NoveltyFilter(fly.n_cells).present(tags)
    some = x[: round(110 * k**0.5)]
    for call in (fly_hash.compare_searches, fly_hash.compare_filters, fly_hash.mixture_trials):
        yield f"{call.__name__}, 6,000 pairs", partial(call, some, seed=1)
    yield "most_distinct, 6,000 pairs", partial(fly_hash.most_distinct, some, 8)


def delivery(k):
    def play(command):
        smeared = signal.lfilter([0.0] * 20 + [0.03], [1, -0.97], command)
        return smeared + RNG.normal(0, 0.05, len(command))

    target = 25 * (1 + signal.sawtooth(np.arange(6000 * k) * np.pi / 1000, 0.5))
    yield "tune, 6 s", partial(tune, target, play, rate_hz=1000, limits=(0, 200), max_plays=6)
    valve = np.arange(30_000 * k) % 3000 > RNG.choice([2000, 2500, 2800], 10 * k).repeat(3000)
    pulses = odor_path.pulses(valve, play(10.0 * valve), rate_hz=1000)
    yield "odor_path.fit, 10 pulses", partial(odor_path.fit, pulses, rate_hz=1000)


def cost(work):
    tracemalloc.start()  # this first call also loads the libraries
    work()
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    first_s = timeit(work, number=1)
    return min([first_s] + [timeit(work, number=1) for _ in range(2 * (first_s < 1))]), peak_mb


def main():
    for cases in (neurons, bulb, codes, delivery):
        for (name, small), (_, large) in zip(cases(1), cases(10), strict=True):
            small()
            (seconds, mb), (more_s, more_mb) = cost(small), cost(large)
            print(
                f"{name}: {1000 * seconds:.1f} ms and {mb:.0f} MB; "
                f"ten times that takes {more_s / seconds:.1f} and {more_mb / mb:.1f} times as much",
                flush=True,
            )
