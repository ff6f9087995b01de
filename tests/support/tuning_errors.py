"""How near tuning brings the true concentration to the request."""

from collections import defaultdict

import numpy as np
from scipy import signal

from rigctl.delivery.compile import shaping
from rigctl.protocols import Staircase, Triangles, WhiteNoise
from support.rigs import SimulatedPath, deliver, drawn

# A static calibration at its best: the nominal headspace is the true one as the run starts.
UNTUNED = {"delivery": {"tuning": False}}


def low_passed(values, hz):
    return signal.sosfiltfilt(signal.butter(2, hz, fs=1000, output="sos"), values)


def errors(protocol, rig, seed, plant):
    """By condition, in each play: the RMS error during the odor, over the request's peak."""
    found = defaultdict(list)
    for delivery, true, program in deliver(protocol, rig, seed, plant):
        request = 1000 * shaping.asked(program)["acetone"]
        wrong = (true - low_passed(request, 10))[slice(*delivery.odor_ticks)]
        found[delivery.condition].append(np.sqrt(np.mean(wrong**2)) / request.max())
    return np.array(list(found.values()))


def shapes(seed, triangles=9, plant=SimulatedPath):
    """The worst shape's error in its fifth trial, which is the sixth play with the probe."""
    rig = drawn(seed)
    for name, make in (
        ("triangles", lambda **more: Triangles(shapes=triangles, repeats=5, **more)),
        ("staircase", lambda **more: Staircase(repeats=5, **more)),
    ):
        tuned, static = (errors(make(**more), rig, seed, plant) for more in ({}, UNTUNED))
        yield name, tuned[:, 0].max(), tuned[:, -1].max(), static[:, -1].max()


def noise(protocol, rig, seed, plant=SimulatedPath):
    return np.array([true[2000:10000] for _, true, _ in deliver(protocol, rig, seed, plant)])


def flatness(seed, mean, contrast, trials=6, plant=SimulatedPath):
    """Errors of the mean and the contrast, and the range in dB of 3 Hz bands up to 30 Hz."""
    protocol = WhiteNoise(mean_ppm=mean, contrast=contrast, fresh_trials=trials, frozen_trials=0)
    played = noise(protocol, drawn(seed, fast=True), seed, plant)
    power = np.mean(np.abs(np.fft.rfft(played)) ** 2, axis=0)[1:241].reshape(10, -1).mean(axis=1)
    got = played.std() / played.mean()
    return played.mean() / mean - 1, got / contrast - 1, np.ptp(10 * np.log10(power))
