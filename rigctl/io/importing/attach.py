"""Adds a movie that other software recorded to the session that holds its exposure pulses."""

from pathlib import Path

import numpy as np

from rigctl.core.progress import Progress
from rigctl.errors import InputError
from rigctl.io.readers import bursts
from rigctl.io.readers.movie_file import MovieFile
from rigctl.io.readers.movies import Reel
from rigctl.model.edits import MOVIE, Edit
from rigctl.model.events import Burst, encode
from rigctl.model.streams import EVENTS, EXPOSURES, FRAMES, event_log
from rigctl.storage import StreamWriter, nodes
from rigctl.storage.session import Session


def write_movie(session: Session, movies: list[MovieFile], out: Path, progress: Progress) -> Edit:
    """Store the frames, and the events that count them, at `out`. Gives the edit to append."""
    segments = session.segments
    if any(FRAMES in segment.about["streams"] for segment in segments):
        raise InputError(f"{session.path} has frames of its own.")
    if not (pulses := [b.n_exposures for s in segments for b in s.log.bursts if b.n_exposures]):
        raise InputError(
            f"{session.path} holds no exposure pulses. Record them with a camera whose driver is "
            '"external", or import them with --exposures.'
        )
    shares = iter(bursts.share(movies, pulses))
    counts = (next(shares) if b.n_exposures else 0 for s in segments for b in s.log.bursts)
    longest = max((s.arrays[EXPOSURES].whole for s in segments if s.log.bursts), key=len)
    stream, reel = movies[0].stream(bursts.frame_rate(longest)), Reel(movies, progress)
    nodes.write_group(out)
    for segment in segments:
        nodes.write_group(folder := out / str(segment.index), {"streams": [FRAMES, EVENTS]})
        filled = bursts.filled(segment.log.bursts, counts)
        nodes.create_array(folder / FRAMES, stream)
        reel.copy(sum(burst.n_frames for burst in filled), folder / FRAMES)
        # From the stored lines, because the log has the user's exclusions applied.
        lines, new = segment.arrays[EVENTS].read().tobytes().split(b"\n"), iter(filled)
        with StreamWriter.create(folder / EVENTS, event_log()) as writer:
            for line, event in zip(lines, segment.log.events, strict=False):
                is_burst = isinstance(event, Burst)
                writer.append(
                    encode(next(new)) if is_burst else np.frombuffer(line + b"\n", np.uint8)
                )
    files = list(dict.fromkeys(movie.path.name for movie in movies))
    return Edit(MOVIE, {"files": files, "segments": len(segments)})
