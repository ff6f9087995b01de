"""The real driver and the real nidaqmx package, on the emulated board."""

import ctypes
from contextlib import closing

import numpy as np
import pytest
from nidaqmx.error_codes import DAQmxErrors

import rigctl
from rigctl.devices.hardware import Hardware
from rigctl.drivers.ni_errors import ADVICE, word
from rigctl.errors import DeviceError
from rigctl.sim.server.backend import Simulator


@pytest.fixture(scope="module")
def backend(fly_rig):
    with closing(Simulator(fly_rig, seed=0, stepped=True, faults=[])) as running:
        yield running


@pytest.fixture
def hardware(backend, fly_rig):
    made = []

    def make(**changes):
        made.append(Hardware(rigctl.load_rig(fly_rig, changes), backend.wire(backend.address())))
        if problems := made[-1].connect():
            raise DeviceError(problems[0])
        return made[-1]

    yield make
    for each in made:
        each.close()


def idle(rig, n):
    return rig.layout.idle[None].repeat(n, axis=0)


def test_outputs_and_inputs_share_one_clock(hardware):
    rows = idle(rig := hardware(), 400)
    rows[300:, rig.layout.flows["odor"]] = 150
    rate_hz, channels = rig.board.start(rows)
    counts = rig.board.read(400, 400)
    odor = channels[3].in_unit(counts[:, 3])
    assert (rate_hz, channels[3].name) == (20000, "odor")
    assert np.flatnonzero(odor > 60)[0] == 301 * 20  # the controller's dead time is 1 ms
    assert (odor[5000:6000].mean(), odor[-500:].mean()) == pytest.approx((50, 150), abs=0.35)


def test_running_out_of_samples_is_an_error_and_not_a_repeat(hardware):
    (rig := hardware()).board.start(idle(rig, 100))
    rig.board.read(150, 150)
    with pytest.raises(DeviceError, match=r"the outputs ran out.*-200290"):
        rig.board.write(idle(rig, 10))


def test_a_second_user_of_the_board_is_refused(hardware):
    (first := hardware()).board.start(idle(first, 100))
    with pytest.raises(DeviceError, match="another program is using the board"):
        hardware()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"daq.rate_hz": 15000}, "15001.50 Hz and outputs at 14999.25 Hz"),
        ({"daq.device": "Dev2"}, 'no NI board named "Dev2". Found: Dev1'),
        ({"sensors.pid.channel": "ai77"}, "PCIe-6363 has no ai77. It has ai0 to ai31"),
        (
            {"daq.rate_hz": 250000, "sensors.x": {"driver": "voltage", "channel": "ai5"}},
            "takes 1000000",
        ),
        (
            {"sensors.pid.channel": "ai8", "daq.terminal": "differential"},
            'ai8 cannot be "differential"',
        ),
        ({"daq.model": "USB-6229"}, "the board is a PCIe-6363"),
        ({"vials.acetone.valve.line": "port1/line3"}, "cannot follow the clock"),
    ],
)
def test_what_the_board_cannot_do_is_refused(hardware, changes, message):
    with pytest.raises(DeviceError, match=message):
        (rig := hardware(**changes)).board.start(idle(rig, 100))


def test_the_emulated_library_checks_arrays_as_ctypes_would(hardware):
    (rig := hardware()).board.start(idle(rig, 100))
    with pytest.raises(ctypes.ArgumentError):
        rig.board.daq.write(np.zeros((2, 20), np.float32), np.zeros((1, 20), bool))


def test_each_known_error_code_has_plain_words_and_others_keep_the_drivers():
    codes = [code for group in ADVICE for code in group]
    assert len(codes) == 20
    assert all(
        DAQmxErrors(code) and "Status Code" not in word(code, "Status Code: 1") for code in codes
    )
    assert word(-1, "Odd.\n\nTask Name: x") == "Odd. (NI-DAQmx error -1)"
