"""A laboratory's own online analysis: how long each odor takes to reach the PID."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from rigctl.model.base import Settings
from rigctl.model.graphs import Curve, Graph
from rigctl.online import TrialAnalysis


class ArrivalSettings(Settings):
    threshold: float = Field(0.5, gt=0, lt=1, description="The share of the peak that counts.")


@dataclass
class Arrival:
    delay_s: float
    peak: float


class OdorArrival(TrialAnalysis):
    title = "Odor arrival"
    inputs = ("stimulus",)
    Settings = ArrivalSettings
    Result = Arrival

    def analyse(self, trial):
        if trial.record.blank or not trial.odor_on_s:
            return None
        pid = trial.signals["stimulus"]
        is_before = pid.times_s < trial.odor_on_s
        rise = pid.values[~is_before] - pid.values[is_before].mean()
        if not rise.max() > 10 * pid.values[is_before].std():
            return None  # the odor is lost in the noise
        first = np.argmax(rise >= self.settings.threshold * rise.max())
        return Arrival(delay_s=first / pid.rate_hz, peak=rise.max())

    @staticmethod
    def headline(results):
        median_s = np.median([result.delay_s for result in results.values()])
        return f"{1000 * median_s:.0f} ms after the valve opens, in the median"

    @staticmethod
    def plot(results):
        delays_ms = [1000 * result.delay_s for result in results.values()]
        curve = Curve.of("delay", list(results), delays_ms, points=True)
        return [Graph("Delay by trial", "Trial", "Delay (ms)", (curve,))]
