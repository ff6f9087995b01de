"""Everything that can be checked about a recording before any device is touched."""

import secrets
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery import plan
from rigctl.delivery.dose.controller import DeliveryController
from rigctl.delivery.dose.history import RigHistory, RunHistory
from rigctl.engine.workers.writer import LOW_DISK_BYTES
from rigctl.errors import InputError, StorageError
from rigctl.io.inputs.labels import read_labels
from rigctl.model.protocol import Protocol
from rigctl.model.settings import AnalysisSettings
from rigctl.model.subject import Subject
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

from . import resuming
from .schedule import Schedule


@dataclass(frozen=True)
class Job:
    """A protocol that has passed its checks. `earlier` is the session that it resumes."""

    protocol: Protocol
    rig: Rig
    out: Path
    seed: int
    max_trials: int | None
    plan: plan.Plan
    settings: AnalysisSettings
    rois: Array | None
    earlier: Session | None
    rig_history: RigHistory = field(default_factory=RigHistory)
    measures_rig: bool = False
    """For commissioning: each trial plays once, and no verdict ends the run but a stuck valve."""

    def controller(self) -> DeliveryController | None:
        """None for a rig without a PID."""
        if not self.rig.pid:
            return None
        return DeliveryController(
            self.rig,
            self.protocol.delivery,
            self.plan.needs,
            self.rig_history,
            _history_of(self.earlier) if self.earlier else None,
            compares_levels=not self.measures_rig,
        )

    def schedule(self) -> Schedule:
        rig = self.rig
        programs = plan.programs(self.protocol, rig, self.seed, self.max_trials)
        trials = self.earlier.trials if self.earlier else []
        replacements = 0 if self.measures_rig else rig.quality.max_replacements
        schedule = Schedule(programs, self.plan.order, replacements, trials)
        for decision in self.earlier.decisions if self.earlier else ():
            schedule.end_condition(decision.condition)
        return schedule


def _history_of(session: Session) -> RunHistory | None:
    """As the last completed trial left it. With none, a bad one holds the probe's levels."""
    for status in ("completed", "bad"):
        for trial in reversed(session.trials):
            if trial.status == status and (delivery := session.delivery(trial.index)):
                return RunHistory.after(delivery)
    return None


def prepare(
    protocol: Protocol,
    rig: Rig,
    out: Path,
    *,
    simulated: bool,
    seed: int | None,
    max_trials: int | None,
    resume: bool,
    subject: Subject | None = None,
) -> Job:
    if max_trials is not None and max_trials < 1:
        raise InputError(f"The most trials to run must be 1 or more, not {max_trials}.")
    rig = rig.as_used(simulated=simulated)
    protocol = protocol.on_rig(rig)
    earlier = Session(out) if resume else None
    if earlier:
        seed = resuming.seed_of(earlier, protocol, simulated, seed)
        resuming.check_subject(earlier, subject or Subject())
    else:
        refuse_existing(out, "Choose a new name, or add --resume to run the trials that it lacks.")
    seed = choose_seed(seed)
    planned = plan.check(protocol, rig, seed, max_trials)
    if earlier:
        resuming.check_trials(earlier, protocol, rig, planned)
        resuming.check_rig(earlier, rig)
    left = 1 - min((earlier.trials_completed if earlier else 0) / planned.n_trials, 1)
    check_disk(out, planned.disk_bytes * left)
    settings, rois = (earlier.settings, None) if earlier else analysis_on(rig, protocol.analysis)
    return Job(protocol, rig, out, seed, max_trials, planned, settings, rois, earlier)


def choose_seed(seed: int | None) -> int:
    if seed is not None and not 0 <= seed < 2**53:
        raise InputError(f"The seed must be a whole number from 0 to 2^53, not {seed}.")
    return secrets.randbelow(10**9) if seed is None else int(seed)


def analysis_on(rig: Rig, settings: AnalysisSettings) -> tuple[AnalysisSettings, Array | None]:
    """The settings with the rig's defaults filled in, and the ROIs that they name."""
    if settings.decoding.history:
        from rigctl.online.imaging.decoding import check_history

        check_history(settings)
    glomeruli = settings.glomeruli
    if glomeruli.odor_delay_s is None and rig.final_valve:
        glomeruli = glomeruli.model_copy(update={"odor_delay_s": rig.final_valve.odor_delay_s})
    rois = None
    if glomeruli.rois and rig.camera and rig.camera.shape_px:
        rois = read_labels(Path(glomeruli.rois), rig.camera.shape_px)
    return settings.model_copy(update={"glomeruli": glomeruli}).with_lab_defaults(), rois


def check_disk(out: Path, need_bytes: float) -> None:
    folder = next(parent for parent in out.resolve().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"{out}: {folder} is a file, not a folder.")
    if (free := shutil.disk_usage(folder).free) < need_bytes + LOW_DISK_BYTES:
        raise StorageError(
            f"{out}: this may need {(need_bytes + LOW_DISK_BYTES) / 1e9:.2f} GB, but the disk has "
            f"{free / 1e9:.2f} GB free. Make room, or record to another disk."
        )
