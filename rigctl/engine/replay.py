"""Replays a stored session through the rings, the writer and the online analysis."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rigctl.errors import InputError
from rigctl.exchange.labels import rois_for
from rigctl.model.edits import ROIS, Edit, holds_rois
from rigctl.model.events import FinishReason
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.create import create_segment, create_session
from rigctl.storage.edits import store_edit
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

from . import job, locks
from .crew import Crew
from .interrupts import uninterrupted
from .orders import Order
from .run import Run

_CARRIED_OVER = ("truth", "edits", "delivery")


def replay(
    source: Session,
    out: Path,
    settings: AnalysisSettings,
    speed: float,
    block_s: float,
    on_progress: Callable[[Run], None] | None,
) -> Session:
    refuse_existing(out)
    if source.path.resolve() in out.resolve().parents:
        raise InputError(f"{out} lies inside the session that it would replay.")
    if not source.segments:
        raise InputError(f"{source.path} holds no data.")
    if not 1e-4 <= block_s <= 60:
        raise InputError(f"The block must last from 0.0001 to 60 s, not {block_s:g}.")
    rois = rois_for(source, settings)
    arrays = [array for segment in source.segments for array in segment.arrays.values()]
    job.check_disk(out, sum(len(array) * array.stream.row_bytes for array in arrays))
    runs: list[Run] = []

    def hear(role: str, name: str, *args: Any) -> None:
        if name == "gone" and role == "source":
            args = (*args, args[0].why_gone())
        if runs:
            runs[-1].hear(role, name, *args)

    with ExitStack() as stack:
        stack.callback(uninterrupted()((crew := Crew("playback", hear)).close))
        crew.connect(source.path.resolve(), speed, block_s)
        crew.watch(source=False, stepped=True)
        origin = {"id": source.id, "replay_of": source.path.name}
        create_session(out, source.about | origin, settings, rois)
        stack.enter_context(locks.holding_session(out))
        for name in _CARRIED_OVER:
            if (source.path / name).is_dir():
                shutil.copytree(source.path / name, out / name)
        if rois is not source.given_rois and any(map(holds_rois, source.edits)):
            store_edit(out, len(source.edits), Edit(ROIS, values=rois))
        for segment in source.segments:
            about = {key: value for key, value in segment.about.items() if key != "end"}
            about.setdefault("id", None)  # a new one would make it look like another recording
            create_segment(out, [array.stream for array in segment.arrays.values()], about)
            run = Run(
                crew,
                out,
                Order(segment.index),
                expected_s=segment.duration_s,
                n_planned=len(segment.log.trials),
                last_segment=segment is source.segments[-1],
            )
            runs.append(run)
            run.start()
            session = run.wait(on_progress)
            out = session.path  # it may have been renamed
            if session.finish_reason != FinishReason.COMPLETED:
                break
    return session
