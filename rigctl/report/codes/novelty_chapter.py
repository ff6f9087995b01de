"""The fly's hash, on a session's glomerular responses."""

from collections.abc import Iterator

import pandas

from rigctl.model.events import TrialRecord
from rigctl.model.panel import Stimulus
from rigctl.model.trial_marks import HabituationMark
from rigctl.report.items import Item, Plot, Table
from rigctl.report.style import BLUE, RED, grid
from rigctl.storage.session import Session


def items(session: Session) -> Iterator[Item]:
    if found := session.results.get("novelty"):
        trials = pandas.DataFrame(found["trials"]).astype({"novelty": float})
        yield Table("trial-novelty", trials)
        scored = trials.dropna()
        again = scored.trial.map(lambda k: _stimulus(session.trials[k])).duplicated()
        figure, axes = grid(1, 1, 2.3)
        axis = axes[0, 0]
        for rows, colour, label in ((scored[~again], RED, "first"), (scored[again], BLUE, "later")):
            axis.plot(rows.trial, rows.novelty, "o", color=colour, ms=4, label=f"{label} time")
        axis.set(xlabel="Trial", ylabel="Novelty", ylim=(-0.03, 1.03))
        axis.xaxis.get_major_locator().set_params(integer=True)
        axis.legend(title="The stimulus's", loc="upper right")
        yield Plot(
            "trial-novelty",
            figure,
            f"The share of each trial's {found['tag_size']} cells, of {found['n_cells']}, that "
            "earlier trials had not used. Blanks and trials with no response have no score.",
        )
    if any(map(HabituationMark.of, session.trials)):
        from . import habituation

        yield from habituation.items(session)


def _stimulus(trial: TrialRecord) -> str:
    stimulus = Stimulus.of(trial)
    return f"{stimulus.identity} {stimulus.strength}"
