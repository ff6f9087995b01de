"""The odor, the spikes and the LNP model of a neuron."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rigctl.analysis.rates import smooth
from rigctl.core.arrays import Array
from rigctl.model.base import TICK_HZ
from rigctl.model.delivery_record import DeliveryRecord
from rigctl.model.results import Results
from rigctl.model.units import noise_of

from ..state import reading
from ..state.app_state import AppState
from ..state.reading import SessionView
from ..widgets.basic import Choice
from ..widgets.charts import Chart
from ..widgets.theme import GREEN, GREY, ORANGE, SKY, TEXT
from .chart_panel import ChartPanel, Drawing

_TRIAL = "Needs spikes, and a trial with an odor onset."
_NOISE = "Needs spikes in a trial of fresh noise."
_FROZEN = "Needs a fresh and a frozen noise."


class FlyView(ChartPanel):
    title = "Fly"
    nothing = "The odor, spikes and model of a neuron appear here, in a run or from a session."

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.unit = Choice(letters=10)
        self.odor, self.raster, self.psth = (
            Chart(title, hint=_TRIAL) for title in ("Odor", "Raster", "PSTH")
        )
        self.kernels, self.curve, self.surface = (
            Chart(title, hint=_NOISE) for title in ("Kernels", "Nonlinearity", "2D nonlinearity")
        )
        self.prediction = Chart("Prediction", hint=_FROZEN)
        self.convergence = Chart("Convergence", hint=_FROZEN)
        self.manifold = Chart("Encoding manifold", hint="Needs three different triangles.")
        self.lay_out(
            ["Unit", self.unit],
            [
                [self.odor, self.kernels, self.prediction],
                [self.raster, self.curve, self.convergence],
                [self.psth, self.surface, self.manifold],
            ],
        )
        for chart in (self.odor, self.raster, self.psth):  # which share their time
            chart.y.setWidth(3 * self.fontMetrics().height())
        self._delivered: DeliveryRecord | None = None

    def has(self, shown: SessionView | None) -> bool:
        return bool(shown and (shown.kinds & {"electrode", "spikes", "response"}))

    def choices(self) -> tuple[object, ...]:
        run = self.app_state.run
        latest = run.deliveries[-1] if run and run.deliveries else None
        return self.unit.currentText(), id(self._delivered), id(latest)

    def drawings(self, shown: SessionView) -> Iterator[Drawing]:
        summary, arrays = shown.results.summary, shown.results.arrays
        responses, models = summary.get("responses", {}), summary.get("lnp", {})
        self.unit.offer(
            dict.fromkeys([*responses.get("responding", ()), *models, *responses.get("units", ())])
        )
        unit, of, condition = self.unit.currentText(), shown.stimulus_unit, ""
        if prefix := responses.get("units", {}).get(unit):
            names = responses["conditions"]
            k = names.index(condition := self.pick_condition(shown, names))
            times, raster = arrays["responses_times_s"], arrays[f"{prefix}_raster"]
            rate = arrays[f"{prefix}_psth"][k]
            span = float(times[0]), float(times[np.isfinite(rate)][-1])
            yield self.raster, _raster, raster[raster[:, 0] == k], span, condition
            yield self.psth, _psth, times, rate, span
            yield self.odor, _mean_odor, times, arrays["responses_stimulus"][k], of
        if delivery := self._delivery(shown, condition):
            title = f"Trial {delivery.trial}" + (
                f": error {delivery.error:.1%}" if delivery.error else ""
            )
            waveforms = delivery.requested, delivery.delivered
            yield self.odor, _delivery, title, *waveforms, delivery.odor_ticks, delivery.unit
        if model := models.get(unit):
            model = model.get("conditions", {}).get(noise_of(condition), model)
            self.headline.setText(_headline(model))
            yield from self._model(model, _named(shown.results, model), shown)
        if found := summary.get("manifold", {}).get(unit):
            own, labels = _named(shown.results, found), (f"Odor ({of})", f"Gradient ({of}/s)")
            yield self.manifold, _surface, own["axes"], own["rate"], labels, "Rate (Hz)"

    def _model(
        self, model: dict[str, Any], own: dict[str, Array], shown: SessionView
    ) -> Iterator[Drawing]:
        of = shown.stimulus_unit
        rate = "Rate (Hz)" if "mean_rate_hz" in model else "Response"
        filters = own["kernels_1d"][0], own.get("kernel_band"), own.get("kernels_2d")
        yield self.kernels, _kernels, own["lags_s"], *filters
        yield self.curve, _curve, own["nonlinearity_axes_1d"][0], own["nonlinearity_1d"], of, rate
        if "nonlinearity_2d" in own:
            labels = f"h1 output ({of})", f"h2 output ({of})"
            axes, values = own["nonlinearity_axes_2d"], own["nonlinearity_2d"]
            yield self.surface, _surface, axes, values, labels, rate
        if "heldout_observed" in own:
            bin_s = float(own["lags_s"][1])
            n, window = round(2 / bin_s), round(shown.settings.lnp.psth_window_s / bin_s) or 1
            predicted = smooth(own["heldout_predicted_1d"][: n + window], window)[:n]
            yield self.prediction, _prediction, own["heldout_observed"][:n], predicted, bin_s, rate
        if "convergence" in model:
            yield self.convergence, _convergence, model["convergence"], model["noise_floor"], rate

    def _delivery(self, shown: SessionView, condition: str) -> DeliveryRecord | None:
        """Of the chosen trial, or of the condition's last. It comes a moment after it is asked."""

        def got(found: DeliveryRecord | None) -> None:
            self._delivered = found

        trial = self.app_state.view.trial_in(shown)
        if self.condition.currentIndex() > 0:
            own = (
                t
                for t in reversed(shown.trials)
                if (t.condition, t.status) == (condition, "completed")
            )
            trial = next((t.index for t in own), None)
        run = (
            self.app_state.run
            if self.app_state.run and self.app_state.run.path == shown.path
            else None
        )
        if fresh := [
            delivery for delivery in list(run.deliveries if run else ()) if delivery.trial == trial
        ]:
            self.changed("delivery")
            return fresh[0]
        if self.changed("delivery", shown.path, trial):
            self.app_state.tasks.reader.do(
                reading.delivered,
                shown.path,
                trial,
                then=got,
                failed=lambda _: got(None),
                topic="odor",
            )
        return self._delivered


def _named(results: Results, entry: dict[str, Any]) -> dict[str, Array]:
    prefix = f"{entry['arrays']}_"
    return {k.removeprefix(prefix): v for k, v in results.arrays.items() if k.startswith(prefix)}


def _headline(model: dict[str, Any]) -> str:
    parts = [
        f"Fitted on {model['fit_s']:.0f} s",
        f"kernel peak at {1000 * model['kernel_peak_lag_s']:.0f} ms",
    ]
    if model["heldout_correlation"] is not None:
        parts.append(f"held-out r = {model['heldout_correlation']:.2f}")
    return (f"{model['noise']}: " if model.get("noise") else "") + ", ".join(parts)


def _delivery(
    chart: Chart, title: str, requested: Array, delivered: Array, odor: tuple[int, int], unit: str
) -> None:
    chart.begin("Time from odor onset (s)", f"Odor ({unit})", title)
    ticks = np.arange(max(odor[0] - TICK_HZ // 2, 0), min(odor[1] + TICK_HZ, len(delivered)))
    chart.line((ticks - odor[0]) / TICK_HZ, requested[ticks], TEXT, "asked")
    chart.line((ticks - odor[0]) / TICK_HZ, delivered[ticks], ORANGE, "delivered")
    chart.view.setXRange(
        (ticks[0] - odor[0]) / TICK_HZ, (ticks[-1] - odor[0]) / TICK_HZ, padding=0.01
    )


def _mean_odor(chart: Chart, times_s: Array, values: Array, unit: str) -> None:
    chart.begin("Time from odor onset (s)", f"Odor ({unit})", "Odor")
    chart.line(times_s, values, ORANGE, "mean, as measured")


def _raster(chart: Chart, rows: Array, span: tuple[float, float], condition: str) -> None:
    chart.begin("Time from odor onset (s)", "Repeat", f"Raster: {condition}")
    repeats = rows[:, 1] + 1
    first, last = (int(repeats.min()), int(repeats.max())) if len(rows) else (1, 1)
    # Where several spikes share a pixel, their number shows as brightness.
    alpha = int(np.clip(25_000 * (last - first + 1) / max(len(rows), 1), 40, 255))
    chart.ticks(rows[:, 2], repeats - 0.35, repeats + 0.35, SKY, alpha)
    chart.y.setTicks([[(k, str(k)) for k in {first, last}]])
    chart.view.setRange(xRange=span, padding=0.01)
    chart.view.setYRange(first - 0.5, last + 0.5, padding=0.06)


def _psth(chart: Chart, times_s: Array, rate_hz: Array, span: tuple[float, float]) -> None:
    chart.begin("Time from odor onset (s)", "Rate (Hz)")
    chart.line(times_s, rate_hz, SKY)
    chart.view.setXRange(*span, padding=0.01)


def _kernels(
    chart: Chart, lags_s: Array, kernel: Array, band: Array | None, pair: Array | None
) -> None:
    chart.begin("Lag (ms)", "Weight")
    chart.rule(y=0)
    if band is not None:
        chart.band(1000 * lags_s, band[0], band[1], SKY)
    chart.line(1000 * lags_s, kernel, SKY, "1D")
    for k, (each, colour) in enumerate(
        zip(() if pair is None else pair, (ORANGE, GREEN), strict=False), 1
    ):
        chart.line(1000 * lags_s, each, colour, f"h{k}", dashed=k == 2)


def _curve(chart: Chart, outputs: Array, values: Array, unit: str, rate: str) -> None:
    chart.begin(f"Kernel output ({unit})", rate)
    chart.line(outputs, values, SKY)


def _surface(chart: Chart, axes: Array, values: Array, labels: tuple[str, str], rate: str) -> None:
    chart.begin(*labels)
    chart.image(values.T, colours="viridis", label=rate, over=(axes[0], axes[1]))


def _prediction(chart: Chart, observed: Array, predicted: Array, bin_s: float, rate: str) -> None:
    times_s = bin_s * np.arange(len(observed))
    chart.begin("Held-out time (s)", rate)
    chart.line(times_s, observed, GREY, "recorded")
    chart.line(times_s, predicted, SKY, "predicted")


def _convergence(chart: Chart, course: dict[str, Any], floor: float | None, rate: str) -> None:
    seconds, errors = (np.array(course[key], float) for key in ("fit_s", "rmse"))
    chart.begin("Fitted data (s)", rate.replace("Rate", "RMSE").replace("Response", "RMSE"))
    chart.line(seconds, errors, SKY, "held out")
    chart.dots(seconds, errors, SKY)
    end_s = float(seconds.max(initial=1))
    if floor is not None:
        chart.line([0, end_s], [floor, floor], ORANGE, "noise floor", dashed=True)
    top = float(np.nanmax([*errors, floor or 0])) or 1
    chart.view.setRange(xRange=(0, end_s), yRange=(0, 1.1 * top), padding=0.04)
