import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigctl.drivers.alicat import Alicat, AlicatConfig, parse_frame
from rigctl.errors import DeviceError

FRAME = b"A +014.70 +022.00 +041.20 +042.50 +050.00     N2\r"


class Line:
    """A port that answers each request with the next of some replies."""

    def __init__(self, *replies):
        self.replies, self.sent, self.waiting = [FRAME, *replies], [], b""

    def port(self, name, baud):
        return self, threading.Lock()

    def reset_input_buffer(self):
        self.waiting = b""

    def write(self, data):
        self.sent.append(data)
        self.waiting += self.replies.pop(0) if self.replies else b""

    def read_until(self, end, size):
        line, found, self.waiting = self.waiting.partition(end)
        return line + found


def connected(line, **keys):
    keys = {"full_scale_sccm": 100, "idle_sccm": 50} | keys
    driver = Alicat(AlicatConfig(driver="alicat", role="odor", port="COM1", **keys), line)
    driver.connect()
    return driver


@pytest.mark.parametrize(
    "reply",
    [
        FRAME,
        b"A +014.70 +022.00 +0041.2 +0042.5 0050.0      Air\r",
        b"A +014.70 +022.00 +041.20 +042.50 +050.00 +00123.4 CO2 MOV LCK\r",
        b"32000\r" + FRAME,
        FRAME.replace(b"A", b"B").replace(b"42", b"99") + FRAME,
    ],
)
def test_the_mass_flow_is_read_from_each_kind_of_reply(reply):
    assert connected(Line(reply)).read_flow() == 42.5


def test_a_lost_reply_is_asked_for_again_but_not_for_ever():
    assert connected(Line(b"", b"?\r", FRAME)).read_flow() == 42.5
    with pytest.raises(DeviceError, match="does not answer"):
        connected(line := Line()).read_flow()
    assert len(line.sent) == 1 + 3


def test_a_setpoint_that_the_controller_ignores_is_an_error():
    with pytest.raises(DeviceError, match=r"set to 20 sccm, but reports 50.*source to serial"):
        connected(Line(FRAME, FRAME, FRAME)).set_flow(20)


def test_a_setpoint_is_sent_in_the_devices_unit_with_all_its_digits():
    line = Line(FRAME.replace(b"+050.00", b"+0.0125"))
    connected(line, device_unit="slpm").set_flow(12.5)
    assert line.sent[-1] == b"AS0.0125\r"


def test_a_held_valve_is_an_error():
    with pytest.raises(DeviceError, match="on hold"):
        connected(Line(FRAME.replace(b"\r", b" HLD\r"))).read_flow()


@given(st.integers(0, len(FRAME) - 1), st.sampled_from([0, 0x80, 0xB5, 0xFF]))
def test_a_cut_or_garbled_frame_never_gives_a_wrong_value(position, byte):
    garbled = FRAME[:position] + bytes([byte]) + FRAME[position + 1 :]
    for line in (FRAME[:position], FRAME[position:], garbled):
        frame = parse_frame(line, "A")
        assert frame is None or (frame.mass_flow, frame.setpoint) == (42.5, 50)
