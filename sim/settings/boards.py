"""What each emulated NI board has."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class BoardModel:
    inputs: int
    outputs: int
    ports: tuple[int, ...]
    """The number of lines in each. Only port 0 can be clocked."""
    total_input_rate_hz: float
    timebase_hz: float
    counters: int
    usb: bool = False
    clocked_outputs: bool = True
    own_digital_clock: bool = False
    watchdog: bool = False
    output_range_v: tuple[float, float] = (-10, 10)
    nrse: bool = True

    def terminals(self, kind: str) -> list[str]:
        if kind == "do":
            return [f"port{p}/line{k}" for p, n in enumerate(self.ports) for k in range(n)]
        prefix, n = {
            "ai": ("ai", self.inputs),
            "ao": ("ao", self.outputs),
            "co": ("ctr", self.counters),
        }[kind]
        return [f"{prefix}{k}" for k in range(n)]

    def modes(self, terminal: str) -> int:
        """As bits: RSE, NRSE, differential. A differential input takes its partner's pin."""
        bank = min(self.inputs // 2, 8)
        return 1 | 2 * self.nrse | 4 * (int(terminal[2:]) // bank % 2 == 0)


_X = BoardModel(32, 4, (32, 8, 8), 1e6, 100e6, 4, own_digital_clock=True, watchdog=True)
_LOW_COST = BoardModel(8, 2, (8, 4), 10e3, 24e6, 0, usb=True, clocked_outputs=False, nrse=False)
MODELS = {
    "PCIe-6363": _X,
    "PCIe-6343": replace(_X, total_input_rate_hz=500e3),
    "USB-6363": replace(_X, usb=True, watchdog=False),
    "PCI-6251": BoardModel(16, 2, (8, 8, 8), 1e6, 20e6, 2),
    "USB-6229": BoardModel(32, 4, (32, 8, 8), 250e3, 20e6, 2, usb=True),
    "USB-6002": replace(_LOW_COST, ports=(8, 4, 1), total_input_rate_hz=50e3, timebase_hz=80e6),
    "USB-6008": replace(_LOW_COST, output_range_v=(0, 5)),
}
FIFO_SAMPLES = {"ao": 8191, "do": 2047}
