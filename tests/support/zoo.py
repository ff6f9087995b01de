"""One emulated rig with every serial device on it, and ways to reach it over real wires."""

import os
import select
import threading
from contextlib import contextmanager

import rigctl
from rigctl.protocols.starters import MOUSE
from rigctl.sim.client import Remote


def _alicat(letter, port="COM5", **keys):
    return {"driver": "alicat", "port": port, "unit_id": letter} | keys


# Each flow's table in the rig file, and its quirks in the emulator.
FLOWS = {
    "gp": (_alicat("A", gas="N2"), {"firmware": "GP"}),
    "v5": (_alicat("B"), {"firmware": "5v12", "double_reply": True}),
    "v7": (_alicat("C", gas="CO2"), {"firmware": "7v09", "totalizer": True}),
    "v8": (_alicat("D"), {"firmware": "8v17", "unit": "SLPM"}),
    "v10": (_alicat("E"), {}),
    "ramping": (_alicat("F"), {"ramp_sccm_per_s": 200}),
    "beside-streaming": (_alicat("B", "COM6"), {}),
    "old-streaming": (_alicat("A", "COM6"), {"firmware": "5v12", "streaming": True}),
    "new-streaming": (_alicat("A", "A50285BI", baud=115200), {"streaming": True}),
    "alicat-analog": (_alicat("G", driver="alicat-analog", setpoint="ao0"), {}),
    "analog": ({"driver": "analog", "setpoint": "ao1", "readback": "ai5"}, {}),
    "bronkhorst": ({"driver": "bronkhorst", "port": "COM7", "address": 16}, {}),
    "bronkhorst-2": (
        {"driver": "bronkhorst", "port": "COM7", "address": 4},
        {"unit": "SLPM", "analog_source": True},
    ),
    "teensy": ({"driver": "teensy", "port": "COM3", "cassette": 2, "slot": 1}, {}),
    "forwarded-gp": (
        {"driver": "teensy-alicat", "port": "COM3", "cassette": 2, "slot": 2},
        {"firmware": "GP", "double_reply": True},
    ),
}
RIG = rigctl.load_rig(
    MOUSE / "rig.toml",
    {
        f"flow.{name}": keys | {"role": "odor", "full_scale_sccm": 100, "idle_sccm": 10}
        for name, (keys, _) in FLOWS.items()
    }
    | {f"simulation.devices.{name}": quirks for name, (_, quirks) in FLOWS.items()}
    | {
        "vials": {
            "teensy": {"flow": "odor", "valve": {"driver": "teensy", "port": "COM3", "vial": 5}},
            "second": {"flow": "odor", "valve": {"driver": "teensy", "port": "COM3", "vial": 16}},
            "solenoid": {"flow": "analog", "valve": {"line": "port0/line1"}},
        },
        "spikes": {
            "driver": "open-ephys",
            "sync": "port0/line10",
            "units": {"cell": {"electrode": "SE 1", "sorted_id": 2}},
        },
        "camera.shape_px": [16, 16],
        "simulation.glomeruli": 1,
    },
)


@contextmanager
def pseudo_terminal(address, port, baud):
    """The name of a real terminal, behind which an emulated port answers."""
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)
    remote, done = Remote(address), threading.Event()

    def bridge():
        while not done.is_set():
            if select.select([ours], [], [], 0.01)[0]:
                os.write(ours, remote("exchange", port, os.read(ours, 4096), baud))

    thread = threading.Thread(target=bridge)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        done.set()
        thread.join()
        remote.close()
        os.close(ours)
        os.close(theirs)
