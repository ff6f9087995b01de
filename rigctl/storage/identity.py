"""An id for a session that was written without one."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from rigctl.model.streams import ANALOG, EVENTS

from .segment import Segment

_SAMPLES = 1000


def id_from_data(about: Mapping[str, Any], segments: Sequence[Segment]) -> str:
    """It takes only what a copy, a replay and a resumed run all leave as it was."""
    digest = hashlib.sha256(json.dumps([about["protocol"], about["seed"]], sort_keys=True).encode())
    recorded = [s.arrays[ANALOG] for s in segments if len(s.arrays.get(ANALOG, ()))]
    if recorded:  # the noise of a board's first samples never comes twice
        digest.update(recorded[0].read(0, _SAMPLES).tobytes())
        return digest.hexdigest()[:32]
    for segment in segments:  # imported sources may start alike, or be as short as a few events
        digest.update(repr([(t.condition, t.start_s) for t in segment.log.trials]).encode())
        for name, array in sorted(segment.arrays.items()):
            if name != EVENTS:
                middle = len(array) // 2
                digest.update(f"{name} {len(array)}".encode())
                digest.update(array.read(middle, middle + array.chunk_rows).tobytes())
    return digest.hexdigest()[:32]
