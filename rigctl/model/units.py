"""What the analysis of spiking units shares with its readers: names, edits and bins."""

import re

LABELS = "labels"
"""The kind of edit that moves spikes "from" one unit "to" another, as rows of (segment, time)."""
SAME_SPIKE_S = 0.0005

# Responses by condition are binned at this rate, from this long before the odor.
PSTH_HZ, LEAD_S = 200, 0.5
PSTH_BINS = 20  # in the window of a PSTH


def units_of(electrode: str) -> tuple[str, str]:
    """The names of its larger unit, A, and of its smaller one, B."""
    return electrode, f"{electrode}_B"


def noise_of(condition: str) -> str:
    """Conditions "NAME fresh" and "NAME frozen" share a model. All others share the one of ""."""
    named = re.fullmatch(r"(.+) (?:fresh|frozen)", condition)
    return named[1] if named else ""
