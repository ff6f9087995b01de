"""The identification of an olfactory neuron, figure by figure."""

from collections.abc import Iterator
from typing import Any

from rigctl.model.events import TrialRecord
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.model.trial_marks import STAIRCASE_CONDITION
from rigctl.report.ephys import rasters
from rigctl.report.identification import cell, classes, repeats, statistics, triangles
from rigctl.report.identification.kernels import Kernels
from rigctl.report.items import Digest, Finding, Item, Missing
from rigctl.storage.evidence import unpack_pieces, unpack_repeats
from rigctl.storage.session import Session

ORDER, TITLE = 21, "Identification, after Kim, Lazar and Slutskiy (2011)"

_NEEDS = {
    "2": "a staircase",
    "3": f"at least {triangles.LEAST_TRIANGLES} different triangles",
    "4": "repeats of a frozen noise",
    "5, 6": "fresh noise, with enough spikes for an LNP model",
    "5c, 6c": "a frozen noise to score the models on",
    "7a, 7b": "noises of one contrast and different means",
    "7c, 7d": "noises of one mean and different contrasts",
    "8, 9": "both triangles and fresh noise",
    "9e to 9h": "triangles, and a frozen noise with fresh noise like it",
}


def items(session: Session) -> Iterator[Item]:
    found = {}
    for number, unit in enumerate(_units(session)):
        if trials := _trials(session, STAIRCASE_CONDITION):
            yield repeats.staircase(session, unit, trials, str(number))
        if trials := _trials(session, "frozen"):
            yield repeats.frozen(session, unit, trials, str(number))
        if prefix := _modelled(session, unit):

            def read(key: str, prefix: str = prefix) -> Any:
                return session.derived.array(f"{prefix}_{key}")

            data = unpack_pieces(read), unpack_repeats(read), read("lags_s")
            kernels = Kernels(*data, session.settings.lnp, _stimulus_unit(session))
            found[unit] = kernels.found()
            yield from kernels.items(unit, str(number))
    if found:
        yield Finding("kernels", found)


def digest(session: Session) -> Results | None:
    if not (units := _units(session)):
        return None
    protocol = session.about["protocol"] or {"imported": str(session.path)}
    stimulus = [
        protocol.get(key) for key in ("protocol", "imported", "mean_ppm", "contrast", "peak_ppm")
    ]
    results = Results({"conditions": [repr(stimulus)], "units": {}})
    for unit in units:
        about, arrays = cell.digest(session, unit, _stimulus_unit(session))
        drawn = {"2": _trials(session, STAIRCASE_CONDITION), "4": _trials(session, "frozen")}
        about["drawn"] = [key for key, trials in drawn.items() if trials]
        if _modelled(session, unit):
            scored = "heldout_s" in session.results["lnp"][unit]
            about["drawn"] += ["5, 6"] + (["5c, 6c"] if scored else [])
        results.summary["units"][unit] = about
        results.arrays |= arrays
    return results


def pooled(digests: list[Digest], settings: AnalysisSettings) -> Iterator[Item]:
    found = []
    for number, each in enumerate(cell.cells(digests)):
        figures: dict[str, Any] = {"cell": each.name}
        yield from _across_conditions(each, settings, str(number), figures)
        lacking = [f"{need} (Fig. {key})" for key, need in _NEEDS.items() if key not in each.drawn]
        if lacking:
            yield Missing(f"Unit {each.name} lacks: {'; '.join(lacking)}.")
        found.append(figures | {"not_drawn": [key for key in _NEEDS if key not in each.drawn]})
    yield Finding("identification", found)


def _across_conditions(
    each: cell.Cell, settings: AnalysisSettings, name: str, found: dict[str, Any]
) -> Iterator[Item]:
    if swept := len(each.triangles) >= triangles.LEAST_TRIANGLES:
        manifold = triangles.fitted(each, settings.lnp.gradient_window_s)
        plot, found["manifold"] = triangles.figure(each, manifold, name)
        each.drawn.add("3")
        yield plot
    if not each.noises:
        return
    series = statistics.Series.of(each, settings.lnp)
    if series.means or series.contrasts:
        plot, found["nonlinearities"] = statistics.figure(each, series, name)
        if series.means:
            each.drawn.add("7a, 7b")
        if series.contrasts:
            each.drawn.add("7c, 7d")
        yield plot
    if swept and min(len(t.stimuli) for t in each.triangles) > 2 * each.n_lags:
        model = classes.transformed(each, series.two)
        yield classes.footprints(each, series, model, name)
        plot, found["across_stimuli"] = classes.predictions(each, series, model, name)
        each.drawn.add("8, 9")
        if any(noise.tests for noise in each.noises):
            each.drawn.add("9e to 9h")
        yield plot


def _units(session: Session) -> list[str]:
    return rasters.responding(session) if rasters.stimulus_name(session) else []


def _stimulus_unit(session: Session) -> str:
    return session.channels[rasters.stimulus_name(session) or ""].unit


def _modelled(session: Session, unit: str) -> str | None:
    """The prefix of the unit's arrays, if the data of its model is among them."""
    prefix = session.results.get("lnp", {}).get(unit, {}).get("arrays")
    return prefix if session.derived.array(f"{prefix}_piece_bins") is not None else None


def _trials(session: Session, condition: str) -> list[TrialRecord]:
    return rasters.by_condition(session).get(condition, [])
