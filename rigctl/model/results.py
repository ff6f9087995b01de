"""What the online analysis has found so far."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rigctl.analysis.arrays import Array

from .events import TrialRecord


@dataclass
class Results:
    """`summary` is plain JSON. `arrays` holds the curves and images behind it."""

    summary: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """One trial's response in each ROI. A latency of NaN means no response."""

    trial: TrialRecord
    latency_s: Array
    amplitude: Array


def plain(value: Any) -> Any:
    """Numbers and arrays for JSON, with null for NaN."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value


def counted(n: int, noun: str) -> str:
    return f"{n or 'no'} {noun}{'s' * (n != 1)}"


def headlines(summary: dict[str, Any]) -> list[str]:
    """The results in a few lines of text."""
    models = summary.get("lnp", {})
    spiking = summary.get("spikes", {})
    lines = [
        f"{unit}: {found['count']} spikes" for unit, found in spiking.items() if unit not in models
    ]
    for unit, model in models.items():
        parts = [f"{model['mean_rate_hz']:.1f} Hz"] if "mean_rate_hz" in model else []
        parts.append(f"STA peak at {1000 * model['sta_peak_lag_s']:.1f} ms")
        if model["heldout_correlation"] is not None:
            parts.append(f"held-out r = {model['heldout_correlation']:.2f}")
        lines.append(f"{unit}: {', '.join(parts)}, from {model['fit_s']:.0f} s")
    if "sniff" in summary:
        lines.append(f"{summary['sniff']['count']} inhalations")
    for condition, found in summary.get("glomeruli", {}).items():
        line = f"{condition}: {found['n_responders']} of {len(found['latency_s'])} ROIs respond"
        if found["n_responders"]:
            line += f", median latency {1000 * found['median_latency_s']:.0f} ms"
            line += f", primacy set {found['primacy_set']}"
            if (sure := found.get("primacy_confidence")) is not None:
                line += f", {sure:.0%} sure"
        lines.append(f"{line} ({counted(found['n_trials'], 'trial')})")
    for last in summary.get("novelty", {}).get("trials", [])[-1:]:
        if last["novelty"] is not None:
            lines.append(f"Novelty of the last trial, {last['condition']}: {last['novelty']:.2f}")
    if (decoding := summary.get("decoding", {})).get("n_tested") and len(summary["glomeruli"]) > 1:
        tested = counted(decoding["n_tested"], "trial")
        lines.append(f"Odor decoded from the response: {decoding['accuracy']:.0%} of {tested}")
    left_out = Counter(summary.get("imaging", {}).get("left_out", {}).values())
    lines += summary.get("alarms", []) + summary.get("notices", [])
    return lines + [f"No latencies from {n} of the trials: {why}" for why, n in left_out.items()]
