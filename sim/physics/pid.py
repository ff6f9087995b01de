"""A photoionization detector: it answers to each odor differently, and not quite linearly."""

import numpy as np

from rigctl.config.parts import PidConfig
from rigctl.config.rig import Rig

from ..dynamics import Floats, Lag, stream
from ..faults import Faults
from ..settings.odor_path import PathSettings

_ZERO_V, _FULL_SCALE_V = 0.05, 10.0
_WANDER_S = 20.0
_ACETONE_FACTOR = 1.1
_COMPRESSION_PPM = 200


class Pid:
    def __init__(
        self, name: str, config: PidConfig, rig: Rig, settings: PathSettings, seed: int
    ) -> None:
        self._settings, self._per_tick = settings, rig.daq.rate_hz // 1000
        self._noise, self._wandering = stream(seed, "pid", name), stream(seed, "pid zero", name)
        self._lag, self._wander, self._tick = Lag(0.0006), Lag(_WANDER_S), 0
        self._zero_v = _ZERO_V if config.ppm_per_v is None else config.zero_v
        gains = []
        for vial_name, vial in rig.vials.items():
            odor = rig.odor_of(vial_name)
            gain = settings.pid_v_per_ppm * config.gain * _ACETONE_FACTOR
            gain /= vial.response_factor or _ACETONE_FACTOR
            if (ppm_per_v := config.stated(odor)) is not None:
                gain = 1 / ppm_per_v
            gains.append(settings.odor(odor).pid_v_per_ppm or gain)
        self._v_per_ppm = np.array(gains)
        factors = [vial.response_factor or _ACETONE_FACTOR for vial in rig.vials.values()]
        self._as_acetone = _ACETONE_FACTOR / np.array(factors)

    def advance(self, ppm: Floats, faults: Faults) -> Floats:
        """From each vial's ppm as (vial, tick), to volts by sample."""
        n, settings = ppm.shape[1], self._settings
        minutes = (self._tick + np.arange(n)) / 60000
        self._tick += n
        lamp = (1 - settings.lamp_loss_per_10_min) ** (minutes / 10)
        lamp *= faults.factor("pid-gain") * faults.factor("pid-lamp")
        spread = settings.pid_wander_v * np.sqrt(2000 * _WANDER_S)
        zero = self._zero_v + self._wander(spread * self._wandering.standard_normal(n))
        # Ions recombine before they are collected, and more so at high concentrations.
        compression = 1 + settings.pid_compression * (self._as_acetone @ ppm) / _COMPRESSION_PPM
        volts = (zero + lamp * self._lag(self._v_per_ppm @ ppm / compression)).repeat(
            self._per_tick
        )
        volts += settings.pid_noise_v * self._noise.standard_normal(len(volts))
        return np.asarray(np.minimum(volts, _FULL_SCALE_V), dtype=np.float64)
