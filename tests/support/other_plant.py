"""An odor path of another form than the simulator's, and than the model that tuning fits.

The controllers ring and have a slew limit. A vial's headspace is renewed by evaporation, so it
depends on the flow. The walls bind odor at a limited number of sites, as in Gorur-Shandilya et al.
(2019). The tubing disperses it, the air is turbulent, and the PID follows a power law.
"""

import numpy as np
from scipy import signal, stats

from rigctl.config.layout import Layout

DT_S = 0.001


class Filter:
    def __init__(self, b, a=(1.0,)):
        self._b, self._a, self._state = b, a, np.zeros(max(len(a), len(b)) - 1)

    def __call__(self, values):
        out, self._state = signal.lfilter(self._b, self._a, values, zi=self._state)
        return out


class Controller:
    def __init__(self, rng, full_scale_sccm):
        omega, damping = 2 * np.pi * rng.uniform(35, 70), rng.uniform(0.55, 0.9)
        self._loop = Filter(*signal.bilinear([omega**2], [1, 2 * damping * omega, omega**2], 1000))
        self._step_sccm, self._aim = full_scale_sccm * DT_S / rng.uniform(0.015, 0.04), 0.0

    def __call__(self, setpoints):
        aims = []
        for setpoint in setpoints.tolist():
            self._aim += min(max(setpoint - self._aim, -self._step_sccm), self._step_sccm)
            aims.append(self._aim)
        return np.maximum(self._loop(np.array(aims)), 0)


class Source:
    """A vial, and the walls of its tubing. Concentrations are shares of the nominal headspace."""

    def __init__(self, rng):
        self._volume_scc, self._evaporation_sccm = rng.uniform(10, 30), rng.uniform(2000, 5000)
        self._liquid_scc = rng.uniform(2000, 6000)
        self._sites, self._release_per_s = rng.uniform(0.005, 0.02), rng.uniform(1.5, 4)
        self._binding_per_s = rng.uniform(4, 12)
        self._liquid, self._headspace, self._bound = 1.0, 1.0, 0.0

    def __call__(self, through_sccm, total_sccm):
        out = []
        for through, total in zip(through_sccm.tolist(), total_sccm.tolist(), strict=True):
            evaporated_scc = self._evaporation_sccm * (self._liquid - self._headspace) * DT_S / 60
            carried_scc = through * self._headspace * DT_S / 60
            self._headspace += (evaporated_scc - carried_scc) / self._volume_scc
            self._liquid -= evaporated_scc / self._liquid_scc
            share = self._headspace * through / max(total, 1)
            binding = self._binding_per_s * share * (1 - self._bound)
            binding -= self._release_per_s * self._bound
            self._bound += binding * DT_S
            out.append(share - self._sites * binding)
        return np.array(out)


class OtherPlant:
    """For the fly starter's rig, with its PID calibrated for acetone."""

    def __init__(self, rig, seed):
        self._rig, self._layout, self._rng = rig, Layout(rig), np.random.default_rng([seed, 6])
        rng = self._rng
        self._controllers = {n: Controller(rng, f.full_scale_sccm) for n, f in rig.flow.items()}
        self._sources = {name: Source(rng) for name in rig.vials}
        transit = stats.gamma(12, scale=rng.uniform(0.8, 1.6)).pdf(np.arange(80))
        self._tubing = {name: Filter(transit / transit.sum()) for name in rig.vials}
        self._eddies = [(Filter([1], [1, -k]), np.sqrt(1 - k**2)) for k in (0.9, 0.99, 0.999)]
        self._exponent, self._loss_per_s = rng.uniform(0.96, 1), rng.uniform(0.01, 0.03) / 600
        self._detector, self._time_s = Filter(*signal.bessel(2, 330, fs=1000)), 0.0

    def __call__(self, rows):
        rig, layout, n = self._rig, self._layout, len(rows)
        flows = {name: self._controllers[name](rows[:, k]) for name, k in layout.flows.items()}
        turbulence = 1 + sum(0.004 * sd * f(self._rng.standard_normal(n)) for f, sd in self._eddies)
        ppm = {}
        for name, column in layout.vials.items():
            share = self._sources[name](flows["odor"] * rows[:, column], sum(flows.values()))
            ppm[name] = rig.vials[name].headspace_ppm * self._tubing[name](share) * turbulence
        as_acetone = sum(1.1 * ppm[name] / rig.vials[name].response_factor for name in ppm)
        self._time_s += n * DT_S
        read_ppm = 60 * (np.maximum(as_acetone, 0) / 60) ** self._exponent
        volts = (1 - self._loss_per_s * self._time_s) * read_ppm / rig.pid.stated("acetone")
        return ppm["acetone"], self._detector(volts) + 0.003 * self._rng.standard_normal(n)
