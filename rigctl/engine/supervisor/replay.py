"""Replays a stored session through the rings, the writer and the online analysis."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from rigctl.core import locks
from rigctl.core.channels import result
from rigctl.core.interrupts import uninterrupted
from rigctl.engine import messages
from rigctl.errors import InputError
from rigctl.io.inputs.labels import rois_for
from rigctl.model.edits import ROIS, Edit, holds_rois
from rigctl.model.events import FinishReason
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.create import create_segment, create_session
from rigctl.storage.edits import store_edit
from rigctl.storage.session import Session
from rigctl.storage.stream import refuse_existing

from . import job
from .coordinator import RunCoordinator
from .run import Run
from .worker_pool import WorkerPool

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
    coordinators: list[RunCoordinator] = []

    def receive(message: messages.FromWorkers) -> None:
        if coordinators and not isinstance(message, messages.AboutTheRig):
            coordinators[-1].post(message)

    with ExitStack() as stack:
        workers = WorkerPool(receive, is_replay=True)
        stack.callback(uninterrupted()(workers.close))
        assert workers.playback
        opening = messages.OpenReplay(source.path.resolve(), speed, block_s)
        workers.share_rings(result(workers.playback.request(opening)))
        workers.kill_any_that_hangs(stepped=True)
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
            request = messages.RecordingRequest(segment.index)
            is_last = segment is source.segments[-1]
            coordinators.append(RunCoordinator(workers, out, request, is_last_segment=is_last))
            run = Run(coordinators[-1], segment.duration_s, len(segment.log.trials))
            coordinators[-1].start()
            session = run.wait(on_progress)
            out = session.path  # it may have been renamed
            if session.finish_reason != FinishReason.COMPLETED:
                break
    return session
