"""Everything that can be checked about a recording before any device is touched."""

import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rigctl.analysis.arrays import Array
from rigctl.config.files import dump_protocol
from rigctl.config.rig import Rig
from rigctl.delivery import plan
from rigctl.delivery.courier import Courier
from rigctl.errors import InputError, StorageError
from rigctl.exchange.labels import read_labels
from rigctl.model.edits import MOVIE
from rigctl.model.protocol import Protocol
from rigctl.model.settings import AnalysisSettings
from rigctl.model.streams import Stream
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

from .schedule import Schedule
from .writer import LOW_DISK_BYTES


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

    def courier(self) -> Courier:
        proofs = (
            (self.earlier.delivery(t.index) for t in self.earlier.trials[::-1])
            if self.earlier
            else ()
        )
        anchor = next((proof.anchor for proof in proofs if proof), {})
        return Courier(self.rig, self.protocol.delivery, self.plan.needs, anchor)

    def schedule(self) -> Schedule:
        rig = self.rig
        programs = plan.programs(self.protocol, rig, self.seed, self.max_trials)
        trials = self.earlier.trials if self.earlier else []
        schedule = Schedule(programs, self.plan.order, rig.quality.max_replacements, trials)
        for decision in self.earlier.decisions if self.earlier else ():
            schedule.end_condition(decision.condition)
        return schedule


def prepare(
    protocol: Protocol,
    rig: Rig,
    out: Path,
    *,
    simulated: bool,
    seed: int | None,
    max_trials: int | None,
    resume: bool,
) -> Job:
    rig = rig.as_used(simulated=simulated)
    protocol = protocol.on_rig(rig)
    earlier = Session(out) if resume else None
    if earlier:
        seed = _seed_to_resume(earlier, protocol, simulated, seed)
    else:
        refuse_existing(out, "Choose a new name, or add --resume to run the trials that it lacks.")
    seed = choose_seed(seed)
    planned = plan.check(protocol, rig, seed, max_trials)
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
        from rigctl.online.decoding import check_history

        check_history(settings)
    glomeruli = settings.glomeruli
    if glomeruli.odor_delay_s is None and rig.final_valve:
        glomeruli = glomeruli.model_copy(update={"odor_delay_s": rig.final_valve.odor_delay_s})
    rois = None
    if glomeruli.rois and rig.camera and rig.camera.shape_px:
        rois = read_labels(Path(glomeruli.rois), rig.camera.shape_px)
    return settings.model_copy(update={"glomeruli": glomeruli}), rois


def check_disk(out: Path, need_bytes: float) -> None:
    folder = next(parent for parent in out.resolve().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"{out}: {folder} is a file, not a folder.")
    if (free := shutil.disk_usage(folder).free) < need_bytes + LOW_DISK_BYTES:
        raise StorageError(
            f"{out}: this may need {(need_bytes + LOW_DISK_BYTES) / 1e9:.2f} GB, but the disk has "
            f"{free / 1e9:.2f} GB free. Make room, or record to another disk."
        )


def check_same_streams(session: Session, streams: list[Stream]) -> None:
    """Segments are read end to end, so each must record the same things in the same way."""

    def facts(found: Iterable[Stream]) -> set[str]:
        listed = set()
        for s in found:
            rate_hz = s.rate_hz or s.frame_rate_hz
            listed.add(f"{s.name} {list(s.row_shape)}" + (f" at {rate_hz:g} Hz" if rate_hz else ""))
            listed |= {f"{s.name}[{k}] {c.name} in {c.unit}" for k, c in enumerate(s.channels)}
        return listed

    for segment in session.segments[:1]:
        was, now = facts(array.stream for array in segment.arrays.values()), facts(streams)
        if was != now:
            had, has = (", ".join(sorted(only)[:4]) or "nothing" for only in (was - now, now - was))
            raise InputError(
                f"{session.path} cannot be resumed on this rig: it holds {had}, where the rig "
                f"gives {has}."
            )


def _seed_to_resume(session: Session, protocol: Protocol, simulated: bool, seed: int | None) -> int:
    about, cannot = session.about, f"{session.path} cannot be resumed"
    if about["kind"] != "run" or about.get("replay_of"):
        raise InputError(f"{cannot}: it was not recorded by a protocol.")
    if any(edit.kind == MOVIE for edit in session.edits):
        raise InputError(f"{cannot}: a movie has been attached to it. Record a new session.")
    if session.simulated != simulated:
        raise InputError(
            f"{cannot}: it was recorded {'with' if session.simulated else 'without'} --sim."
        )
    if seed not in (None, about["seed"]):
        raise InputError(f"{cannot} with seed {seed}: its seed is {about['seed']}.")
    now: dict[str, Any] = dump_protocol(protocol)
    changes = [
        f"{key} was {was!r}, and is {now[key]!r}"
        for key, was in about["protocol"].items()
        if key in now and key != "analysis" and now[key] != was
    ]
    if changes:
        raise InputError(f"{cannot} with a different protocol: {'; '.join(changes)}.")
    return int(about["seed"])
