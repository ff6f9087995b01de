"""Stores and reads each trial's requested and delivered waveform."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from rigctl.model.delivery_record import DeliveryRecord

from . import nodes
from .array import StoredArray
from .drafts import drafted
from .stream import save_array

_WAVEFORMS = "waveforms"


def store_delivery(session: Path, delivery: DeliveryRecord) -> None:
    about = asdict(delivery)
    both = np.column_stack([about.pop("requested"), about.pop("delivered")]).astype(np.float32)
    if not nodes.exists(session / "delivery"):
        nodes.write_group(session / "delivery")
    path = session / "delivery" / str(delivery.trial)
    # A kill may have left the delivery of a trial whose own record was lost.
    shutil.rmtree(path, ignore_errors=True)
    with drafted(path, tidy=False) as draft:
        nodes.write_group(draft, about | {"streams": [_WAVEFORMS]})
        save_array(draft / _WAVEFORMS, both, ("time", "requested_and_delivered"))


def read_delivery(session: Path, trial: int) -> DeliveryRecord | None:
    if not nodes.exists(path := session / "delivery" / str(trial)):
        return None
    about = nodes.read_node(path)["attributes"]
    del about["streams"]
    requested, delivered = StoredArray(path / _WAVEFORMS).read().astype(np.float64).T
    about["odor_ticks"] = tuple(about["odor_ticks"])
    return DeliveryRecord(requested=requested, delivered=delivered, **about)


def read_errors(session: Path, trials: Iterable[int]) -> list[float]:
    """Of those whose waveform was tuned."""
    paths = (session / "delivery" / str(trial) for trial in trials)
    found = (nodes.read_node(path)["attributes"] for path in paths if nodes.exists(path))
    return [about["error"] for about in found if about["tuning"] == "waveform"]
