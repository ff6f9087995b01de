"""Split, late, doubled and garbled replies give the right value or a clear error, never a hang."""

import json
import threading
from types import SimpleNamespace

import pytest
import serial
from hypothesis import given, settings
from hypothesis import strategies as st

from rigctl.core import registry
from rigctl.drivers import open_ephys, teensy
from rigctl.drivers.alicat_replies import parse_frame
from rigctl.errors import DeviceError
from rigctl.sim.emulators import ports
from rigctl.sim.faults import Faults
from rigctl.sim.settings.simulation import SimSettings
from rigctl.sim.world import World
from support.zoo import RIG

# How each reply in turn is spoilt. Once they run out, the line is clean.
MISHAPS = st.lists(
    st.tuples(
        st.sampled_from(["fine", "lost", "split", "late", "doubled", "garbled"]),
        st.integers(0, 999),
    ),
    max_size=12,
)


class BadLine(serial.SerialBase):
    def __init__(self, bus):
        super().__init__(timeout=0.2)
        self.bus, self.mishaps = bus, []
        self.waiting = self.delayed = b""

    def port_(self, name, baud):
        return self, threading.Lock()

    def write(self, data):
        reply, (mishap, k) = (
            self.bus.exchange(data),
            self.mishaps.pop(0) if self.mishaps else ("fine", 0),
        )
        k %= max(len(reply), 1)
        now, later = {
            "fine": (reply, b""),
            "lost": (b"", b""),
            "split": (reply[:k], reply[k:]),
            "late": (b"", reply),
            "doubled": (reply * 2, b""),
            # A framing error. Neither protocol has a checksum that could show a changed digit.
            "garbled": (reply[:k] + b"\xfe" + reply[k + 1 :], b""),
        }[mishap]
        self.waiting, self.delayed = self.waiting + self.delayed + now, later

    def read(self, size=1):
        data, self.waiting = self.waiting[:size], self.waiting[size:]
        return data

    def reset_input_buffer(self):
        self.waiting = b""

    @property
    def in_waiting(self):
        return len(self.waiting)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    made = World(
        RIG, SimSettings(**RIG.simulation), 0, tmp_path_factory.mktemp("world"), Faults({})
    )
    yield made
    made.truth.close()


def attach(world, name):
    config = RIG.flow[name]
    line = BadLine(ports.build(world, SimpleNamespace(set=lambda *_: None), True)[config.port])
    world.airflow.flows_sccm[name] = 42
    return registry.load("flow", config.driver)(config, SimpleNamespace(port=line.port_)), line


@pytest.mark.parametrize("name", ["gp", "v5", "v7", "v8", "v10", "teensy", "odor"])
@settings(max_examples=80)
@given(mishaps=MISHAPS)
def test_a_bad_line_never_gives_a_wrong_flow_or_a_false_setpoint(world, name, mishaps):
    driver, line = attach(world, name)
    line.mishaps = list(mishaps)
    try:
        driver.connect()
        for sccm in (20, 70):
            assert driver.read_flow() == 42
            driver.set_flow(sccm)
            assert world.serial_setpoints[name] == pytest.approx(sccm)
    except DeviceError:
        assert sum(mishap != "fine" for mishap, _ in mishaps) >= 2, "one mishap must be survived"


@settings(max_examples=8)
@given(mishaps=MISHAPS.map(lambda many: many[:3]))
def test_nor_does_it_for_a_bronkhorst(world, mishaps):
    driver, line = attach(world, "bronkhorst")
    driver.connect()
    driver._node.master.response_timeout = 0.1
    # ProPar is binary, with no checksum: only the serial line's own framing can show a bad byte.
    line.mishaps = [(mishap, 0 if mishap == "garbled" else k) for mishap, k in mishaps]
    try:
        assert driver.read_flow() == 42
        driver.set_flow(20)
        assert world.serial_setpoints["bronkhorst"] == 20
    except DeviceError as error:
        assert "does not answer" in str(error)  # noqa: PT017
    finally:
        driver.close()


def test_retries_are_bounded(world):
    driver, line = attach(world, "v10")
    driver.connect()
    line.mishaps = [("lost", 0)] * 10
    with pytest.raises(DeviceError, match="unit E does not answer on COM5"):
        driver.read_flow()
    assert len(line.mishaps) == 7


def test_a_held_valve_is_an_error_and_not_a_gas():
    frame = parse_frame(b"A +014.70 +022.00 +041.20 +042.50 +050.00 +0123.4  N2 HLD LCK\r", "A")
    assert (frame.gas, frame.total, frame.flags) == ("N2", 123.4, ("HLD", "LCK"))
    with pytest.raises(DeviceError, match="on hold"):
        frame.controlled_flow()


def test_a_usage_line_is_not_taken_for_the_teensys_prompt():
    assert teensy.parse_reply(b"vial 1\r\nvial <device>", "vial 1") is None
    assert teensy.parse_reply(b"vial 1\r\nvial <device>\r\n>", "vial 1") == "vial <device>"


def spike(number):
    about = {"electrode": "SE 1", "sorted_id": 2, "sample_num": 1000 * number}
    return [
        b"EVENT\0",
        json.dumps({"message_num": number, "type": "spike", "spike": about}).encode(),
        b"",
    ]


@given(MISHAPS)
def test_open_ephys_messages_give_each_spike_once_or_own_up_to_a_loss(mishaps):
    messages = [spike(0)]
    for number, (mishap, k) in enumerate([*mishaps, ("fine", 0)], 1):
        envelope, header, payload = whole = spike(number)
        k %= len(header)
        spoilt = {"lost": [], "split": [[envelope, header[:k]]], "doubled": [whole, whole]}
        spoilt["garbled"] = [[envelope, header[:k] + b"\xfe" + header[k + 1 :], payload]]
        messages += spoilt.get(mishap, [whole])
    wire = SimpleNamespace(subscribe=lambda *_: SimpleNamespace(receive=lambda: messages))
    (source := open_ephys.OpenEphys(RIG.spikes, wire)).connect()
    batch = source.poll()
    samples, everything = (
        [sample for _, sample in batch.spikes],
        range(0, 1000 * len(mishaps) + 2000, 1000),
    )
    assert samples == sorted(set(samples) & set(everything))
    assert batch.lost == (len(samples) < len(everything))


def test_a_misspelt_electrode_raises_one_alarm_that_lists_the_real_ones():
    units = {"cell": open_ephys.UnitConfig(electrode="SE1")}
    batches = iter([[spike(n) for n in range(first, first + 100)] for first in (0, 100)])
    wire = SimpleNamespace(subscribe=lambda *_: SimpleNamespace(receive=lambda: next(batches)))
    (source := open_ephys.OpenEphys(RIG.spikes.model_copy(update={"units": units}), wire)).connect()
    assert '"SE 1" unit 2' in source.poll().notices[0]
    assert source.poll().notices == []
