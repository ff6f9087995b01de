"""Each condition's mean stimulus, PSTH and raster, and the encoding manifold of the triangles."""

from collections import defaultdict, deque

import numpy as np

from rigctl.analysis import manifold
from rigctl.analysis.lnp import HeldOut, Repeats
from rigctl.analysis.rates import bin_spikes, smooth
from rigctl.core.arrays import Array
from rigctl.model import trial_marks
from rigctl.model.events import TrialRecord
from rigctl.model.results import Results
from rigctl.model.settings.neurons import LnpSettings
from rigctl.model.units import LEAD_S, PSTH_BINS, PSTH_HZ
from rigctl.online.segment_reader import Signal, Times
from rigctl.storage.evidence import pack_repeats

from .lnp_stage import graded_response

_TAIL_S, _LONGEST_S = 1.0, 30
_MOST_CONDITIONS, _RASTER_TRIALS = 100, 10
_LEAST_TRIANGLES = 3
_STEP = 5  # bins between the points of a PSTH


class Psths:
    def __init__(self, settings: LnpSettings) -> None:
        self._settings = settings
        self._conditions: dict[str, int] = {}
        self._triangles: set[int] = set()
        self._repeats: dict[str, dict[int, Repeats]] = defaultdict(dict)
        self._rasters: dict[str, dict[int, deque[Array]]] = defaultdict(dict)
        self._latest = 0
        self._shown: dict[str, Array] | None = None
        self._manifolds: dict[str, manifold.Manifold] = {}
        self._responding: set[str] = set()

    @staticmethod
    def stop_s(trial: TrialRecord) -> float:
        """The end of the data that a trial needs."""
        return min(trial.stop_s, (trial.odor_off_s or trial.stop_s) + _TAIL_S)

    def add(self, trial: TrialRecord, stimulus: Signal | None, units: dict[str, Times]) -> None:
        on_s, known = trial.odor_on_s, self._conditions
        if on_s is None or (trial.condition not in known and len(known) >= _MOST_CONDITIONS):
            return
        start_s = on_s - LEAD_S
        n = int(min(self.stop_s(trial) - start_s, _LONGEST_S) * PSTH_HZ) - 1
        x = graded_response(stimulus).bins(start_s, PSTH_HZ, n) if stimulus else np.zeros(n)
        if x is None or not (seen := np.isfinite(x)).any() or not seen[seen.argmax() :].all():
            return
        x[~seen] = x[seen.argmax()]  # from before the recording began
        self._latest = k = known.setdefault(trial.condition, len(known))
        if stimulus and trial_marks.is_for_manifold(trial):
            self._triangles.add(k)
            self._manifolds = {}
        for unit, times in units.items():
            spikes_s, repeats = times.between(start_s, start_s + n / PSTH_HZ), self._repeats[unit]
            new = Repeats.of(x, bin_spikes(spikes_s - start_s, rate_hz=PSTH_HZ, n_bins=n) * PSTH_HZ)
            repeats[k] = repeats[k] + new if k in repeats else new
            rows = np.column_stack(np.broadcast_arrays(k, repeats[k].n - 1, spikes_s - on_s))
            self._rasters[unit].setdefault(k, deque(maxlen=_RASTER_TRIALS)).append(rows)
        self._shown = None

    def report(
        self, units: dict[str, int], optional: set[str], results: Results, *, final: bool
    ) -> None:
        """`units` gives the number of each. Those in `optional` may well ignore the odor."""
        if not (units := {u: number for u, number in units.items() if self._repeats.get(u)}):
            return
        if self._shown is None:
            self._shown = self._arrays()
            self._responding = {unit for unit in self._repeats if self._responds(unit)}
        responding = [unit for unit in units if unit in self._responding or unit not in optional]
        results.summary["responses"] = {
            "conditions": list(self._conditions),
            "latest": self._latest,
            "triangles": sorted(self._triangles),
            "units": {unit: f"responses_{number}" for unit, number in units.items()},
            "responding": responding,
        }
        results.arrays |= {f"responses_{key}": self._shown[key] for key in ("times_s", "stimulus")}
        for unit, number in units.items():
            arrays = {key: self._shown[f"{key} {unit}"] for key in ("psth", "raster")}
            arrays |= pack_repeats(list(self._repeats[unit].values())) if final else {}
            results.arrays |= {f"responses_{number}_{key}": a for key, a in arrays.items()}
            if unit in responding and len(self._triangles) >= _LEAST_TRIANGLES:
                self._report_manifold(unit, f"manifold_{number}", results)

    def _responds(self, unit: str) -> bool:
        repeated = [repeats for repeats in self._repeats[unit].values() if repeats.n > 1]
        return bool(repeated) and (
            (held := HeldOut(repeated, PSTH_BINS)).observed.std() > 1.5 * held.noise_floor
        )

    def _arrays(self) -> dict[str, Array]:
        some = next(iter(self._repeats.values())).values()
        n = max(len(repeats.stimuli) for repeats in some)

        def table(rows: list[Array]) -> Array:
            padded = [np.pad(row, (0, n - len(row)), constant_values=np.nan) for row in rows]
            return np.array(padded, dtype=np.float32)[:, ::_STEP]

        arrays = {"times_s": (np.arange(0, n, _STEP) + 0.5) / PSTH_HZ - LEAD_S}
        arrays["stimulus"] = table([smooth(repeats.stimulus, _STEP) for repeats in some])
        for unit, each in self._repeats.items():
            arrays[f"psth {unit}"] = table([smooth(r.response, PSTH_BINS) for r in each.values()])
            rows = [rows for kept in self._rasters[unit].values() for rows in kept]
            arrays[f"raster {unit}"] = np.concatenate(rows).astype(np.float32)
        return arrays

    def _report_manifold(self, unit: str, prefix: str, results: Results) -> None:
        if unit not in self._manifolds:
            triangles = [self._repeats[unit][k] for k in sorted(self._triangles)]
            self._manifolds[unit] = manifold.fit(
                [triangle.stimulus for triangle in triangles],
                [triangle.response for triangle in triangles],
                rate_hz=PSTH_HZ,
                window_s=self._settings.gradient_window_s,
            )
        fitted = self._manifolds[unit]
        found = {"arrays": prefix, "delay_s": fitted.delay_s, "n_waveforms": len(self._triangles)}
        results.summary.setdefault("manifold", {})[unit] = found
        results.arrays[f"{prefix}_axes"] = fitted.surface.axes
        results.arrays[f"{prefix}_rate"] = fitted.surface.masked()
