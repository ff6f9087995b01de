"""The results of every analysis, in a few lines of text."""

from typing import Any

from rigctl.core import registry
from rigctl.errors import explain


def headlines(summary: dict[str, Any]) -> list[str]:
    lines = []
    for name in registry.online_analyses():
        lines += headlines_of(name, summary)
    return [*lines, *summary.get("alarms", ()), *summary.get("notices", ())]


def headlines_of(name: str, summary: dict[str, Any]) -> list[str]:
    analysis = registry.online_analyses()[name]
    try:
        return list(analysis.headlines(name, summary))
    except Exception as error:  # the window calls this during a run
        if analysis.is_essential:
            raise
        return [f"{analysis.title} has no headline. {explain(error)}"]
