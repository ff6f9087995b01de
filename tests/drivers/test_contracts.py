"""Every implementation of an interface passes the same tests, on one emulated rig."""

import sys
import threading
import time
from contextlib import closing

import numpy as np
import pytest
import zmq
from pymmcore_plus.experimental.unicore import CameraDevice, UniMMCore

import rigctl
from rigctl.core import registry
from rigctl.devices.hardware import Hardware
from rigctl.devices.interfaces import FlowController
from rigctl.devices.wire import Wire
from rigctl.drivers.cameras import MicroManagerCamera
from rigctl.errors import DeviceError
from rigctl.sim.client import Remote
from rigctl.sim.server.backend import Simulator
from support.harness import until
from support.zoo import FLOWS, RIG, pseudo_terminal

CONTROLLERS = [*FLOWS, "odor"]


class Zoo:
    """Plays command rows as the acquisition loop does, one tenth of a second at a time."""

    def __init__(self, address):
        self.address, self.remote = address, Remote(address)
        self.hardware = Hardware(RIG, Simulator.wire(address))
        assert self.hardware.connect() == []
        self.layout, self.board = self.hardware.layout, self.hardware.board
        self.row = self.layout.idle.copy()
        self.channels = self.board.start(self.row[None].repeat(100, axis=0))[1]

    def play(self, seconds):
        for _ in range(round(10 * seconds)):
            self.board.follow(self.row)
            self.board.write(self.row[None].repeat(100, axis=0))
            counts = self.board.read(100, 100)
        self.inputs = {c.name: c.in_unit(x) for c, x in zip(self.channels, counts.T, strict=True)}

    def set_flow(self, name, sccm):
        self.row[self.layout.flows[name]] = sccm
        if isinstance(device := self.hardware.devices[f"flow.{name}"], FlowController):
            device.set_flow(sccm)

    def read_flow(self, name):
        meter = self.hardware.meters.get(name)
        return meter.read_flow() if meter else self.inputs[name].mean()

    def energise(self, *keys):
        for key in ("vials.teensy", "vials.second", "vials.solenoid"):
            self.row[self.layout.valves[key]] = key in keys
        self.hardware.message_valves["valves (teensy)"].energise(set(keys))
        self.play(0.2)

    def truth(self):
        return self.remote("state")


@pytest.fixture(scope="module")
def zoo():
    with closing(Simulator(RIG, seed=0, stepped=True, faults=[])) as backend:
        made = Zoo(backend.address())
        yield made
        made.hardware.close()
        made.remote.close()


def test_the_zoo_holds_every_driver():
    def ours(kind):
        return {n for n in registry.names(kind) if "rigctl" in registry.load(kind, n).__module__}

    assert {flow.driver for flow in RIG.flow.values()} == ours("flow")
    assert {valve.driver for valve in RIG.valves().values()} == ours("valve")
    assert {RIG.spikes.driver} == ours("spikes")


@pytest.mark.parametrize("name", CONTROLLERS)
def test_a_controller_gives_and_reports_the_flow_asked_for(zoo, name):
    for sccm in (62.37, 100, 0):
        zoo.set_flow(name, sccm)
        zoo.play(1.2)
        assert zoo.truth()["flows"][name] == pytest.approx(sccm, rel=0.005, abs=0.01)
        assert zoo.read_flow(name) == pytest.approx(sccm, abs=0.6)


def test_what_alicats_say_of_themselves_is_read_and_no_display_gets_locked(zoo):
    facts = {name: zoo.hardware.meters[name].describe() for name in ("gp", "v5", "v7", "v8", "v10")}
    assert [found["firmware"] for found in facts.values()] == [
        "GP",
        "5v12",
        "7v09",
        "8v17",
        "10v20",
    ]
    assert [found["gas"] for found in facts.values()] == ["N2", "Air", "CO2", "Air", "Air"]
    assert [found["total"] is not None for found in facts.values()] == [
        False,
        False,
        True,
        False,
        False,
    ]
    assert facts["v8"]["unit"] == "SLPM"
    assert not any(found["flags"] for found in facts.values())


def test_requested_ramping_and_measured_flow_stay_apart(zoo):
    zoo.set_flow("ramping", 0)
    zoo.play(1)
    zoo.set_flow("ramping", 90)
    zoo.play(0.2)
    assert 15 < zoo.read_flow("ramping") < 40


@pytest.mark.parametrize(
    ("key", "output"),
    [("vials.teensy",) * 2, ("vials.second",) * 2, ("vials.solenoid", "port0/line1")],
)
def test_a_valve_opens_alone_and_shuts(zoo, key, output):
    def opened():
        held = zoo.truth()["outputs"]
        return {name for name in ("vials.teensy", "vials.second", "port0/line1") if held.get(name)}

    zoo.energise(key)
    assert opened() == {output}
    zoo.energise()
    assert opened() == set()
    assert not zoo.truth()["outputs"].get("bypass.odor")


def test_a_teensy_vial_shuts_even_if_something_else_was_switched_on(zoo):
    zoo.energise("vials.teensy")
    zoo.remote("exchange", "COM3", b"vial 1 16 on\r", 115200)
    zoo.energise()
    assert not any(
        zoo.truth()["outputs"][key] for key in ("vials.teensy", "vials.second", "bypass.odor")
    )


@pytest.mark.parametrize(
    ("keys", "unit", "at_2_v"),
    [
        ({"driver": "pid"}, "V", 2),
        ({"driver": "pid", "ppm_per_v": 40, "zero_v": 0.5}, "V", 2),
        ({"driver": "sniff", "sensor": "flow", "polarity": "positive"}, "V", 2),
        ({"driver": "electrode", "gain": 500}, "mV", 4),
        ({"driver": "voltage"}, "V", 2),
    ],
)
def test_a_sensor_scales_volts_to_its_unit(keys, unit, at_2_v):
    sensor = registry.load("sensor", keys["driver"])
    config = sensor.Config(channel="ai0", **keys)
    signal = sensor(config, Wire()).signal("x")
    assert (signal.name, signal.kind, signal.unit) == ("x", config.kind, unit)
    assert signal.in_unit(np.array([2.0])) == pytest.approx(at_2_v)


def test_a_held_controller_is_not_called_safe(zoo):
    zoo.remote("exchange", "COM5", b"EHP\r", 19200)
    assert zoo.hardware._make_safe("flow.v10") == [
        "flow.v10: it is not controlling the flow: its valve is on hold (HLD)."
    ]
    zoo.remote("exchange", "COM5", b"EC\r", 19200)


def test_a_dead_cassette_does_not_keep_a_healthy_one_from_being_made_safe(zoo):
    zoo.remote("exchange", "COM3", b"vialOn 1 5\r", 115200)
    vial = RIG.vials["teensy"].valve
    vials = {"dead": vial.model_copy(update={"cassette": 9}), "healthy": vial}
    with pytest.raises(DeviceError, match="cassette 9 does not answer"):
        registry.load("valve", "teensy")(vials, zoo.hardware.wire).connect()
    assert not zoo.truth()["outputs"]["vials.teensy"]


def driver_on(path, config):
    return registry.load("flow", config.driver)(config.model_copy(update={"port": path}), Wire())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("name", ["v5", "v10", "bronkhorst", "teensy", "odor"])
def test_a_serial_driver_works_over_a_real_terminal(zoo, name):
    config = RIG.flow[name]
    with pseudo_terminal(zoo.address, config.port, getattr(config, "baud", 115200)) as path:
        driver = driver_on(path, config)
        with closing(driver.wire), closing(driver):
            driver.connect()
            driver.set_flow(33)
            zoo.play(1)
            assert driver.read_flow() == pytest.approx(33, abs=0.6)


def test_a_port_is_found_by_its_serial_number_wherever_it_is(monkeypatch):
    wire = Wire()
    monkeypatch.setattr(wire, "list_ports", lambda: {"COM4": "A9M9DV3R", "COM1": None})
    monkeypatch.setattr(wire, "open_port", lambda name, baud: type(name, (), {"baudrate": baud}))
    assert wire.port("a9m9dv3r", 9600)[0].__name__ == "COM4"
    assert wire.port("com4", 9600) is wire.port("A9M9DV3R", 9600)
    with pytest.raises(
        DeviceError, match=r'serial number "A50285BI". Found "A9M9DV3R" on COM4, COM1'
    ):
        wire.port("A50285BI", 9600)


def test_open_ephys_gives_the_same_over_a_real_socket(zoo):
    zoo.remote("published")
    zoo.play(3)
    messages = zoo.remote("published")
    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        port = publisher.bind_to_random_port("tcp://127.0.0.1")
        source = registry.load("spikes", "open-ephys")(
            RIG.spikes.model_copy(update={"data_port": port}), Wire()
        )
        source.connect()
        assert publisher.poll(5000)
        for message in messages:
            publisher.send_multipart(message)
        batches, n_spikes = [], sum(b'"spike"' in message[1] for message in messages)
        until(
            lambda: batches.append(source.poll()) or sum(len(b.spikes) for b in batches) == n_spikes
        )
        time.sleep(0.1)
        batches.append(source.poll())
        source.close()
    assert n_spikes > 0
    assert not any(batch.lost for batch in batches)
    assert 10 <= sum(len(batch.pulses) for batch in batches) <= 30


class TriggeredCamera(CameraDevice):
    """For the real Micro-Manager core. Each frame holds its own number."""

    def __init__(self):
        super().__init__()
        self.pulses, self.exposure_ms = threading.Semaphore(0), 1.0

    def get_exposure(self):
        return self.exposure_ms

    def set_exposure(self, exposure):
        self.exposure_ms = exposure

    def shape(self):
        return 16, 16

    def dtype(self):
        return np.uint16

    def start_sequence(self, n, get_buffer):
        number = 0
        while self.pulses.acquire(timeout=1):
            get_buffer((16, 16), np.uint16)[:] = number = number + 1
            yield {}


def micro_manager(**changes):
    device = TriggeredCamera()

    class OnOurCamera(MicroManagerCamera):
        def new_core(self):
            core = UniMMCore()
            core.loadPyDevice("camera", device)
            core.initializeDevice("camera")
            core.setCameraDevice("camera")
            return core

    camera = OnOurCamera(RIG.camera.model_copy(update=changes), Wire())
    camera.connect()
    return camera, device.pulses.release


@pytest.mark.parametrize("kind", ["simulated", "micro-manager"])
def test_a_camera_gives_one_frame_for_each_pulse_and_each_frame_once(zoo, kind):
    def by_counter(n):
        zoo.row[zoo.layout.camera] = 1
        zoo.play(n / 100)
        zoo.row[zoo.layout.camera] = 0
        zoo.play(0.1)

    camera, pulse = (zoo.hardware.camera, by_counter) if kind == "simulated" else micro_manager()
    assert camera.frames().shape == (0, 16, 16)
    pulse(30)
    taken = []
    until(lambda: taken.extend(camera.frames()) or len(taken) >= 30)
    assert (len(taken), taken[0].dtype, len(camera.frames())) == (30, np.uint16, 0)
    assert len(np.unique(taken, axis=0)) == 30
    if kind == "micro-manager":
        assert camera.describe()["exposure_s"] == pytest.approx(0.008)
        camera.close()


def test_micro_managers_silent_overflow_and_a_wrong_shape_are_errors():
    camera, pulse = micro_manager(buffer_mb=1)
    pulse(2500)
    until(camera._core.isBufferOverflowed)
    with pytest.raises(DeviceError, match="overflowed"):
        camera.frames()
    camera.close()
    with pytest.raises(DeviceError, match="16 x 16 frames"):
        micro_manager(shape_px=(32, 32))
    with pytest.raises(DeviceError, match="no configuration file"):
        MicroManagerCamera(RIG.camera, Wire()).connect()


def test_doctor_reports_every_problem_at_once_with_its_remedy():
    broken = {
        "simulation.devices.v10": {"absent": True},
        "simulation.devices.v8": {"full_scale_sccm": 500},
        "simulation.devices.v7": {"firmware": "7v09", "analog_source": True},
        "flow.v7.role": "carrier",
        "flow.v7.carrier": None,
        "sensors.pid.channel": "ai40",
    }
    broken |= {f"flow.{name}.carrier": "air" for name in CONTROLLERS if name != "v7"}
    found = rigctl.doctor(rigctl.load_rig(RIG, broken), sim=True)
    problems = {finding.place: finding.text for finding in found.problems}
    assert set(problems) == {"flow.v7", "flow.v8", "flow.v10", "daq"}
    assert "source to serial" in problems["flow.v7"]
    assert "full scale is 500 sccm" in problems["flow.v8"]
    assert "does not answer" in problems["flow.v10"]
    assert "A50285BI" in found.ports.values()
