"""Finds the command that gives a waveform: by a model of the rig, and by what it got wrong."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite, positive, robust_sd
from rigctl.errors import InputError

from .drift import Drift
from .hammerstein import HammersteinModel
from .identify import Play, UnrelatedError, identify, probe

_REFITS = 5  # then the model stays as it is, so that a late trial costs no more than an early
_ODD_MISFIT, _ODD_DIP = 0.05, 0.1
_MOST_MADE_UP = 0.12  # of the level at that time; the rest of a shortfall may be the PID's
_STRETCH_S = 0.05
_VIAL_WANDER = 0.007  # the SD of a vial's strength from play to play, beside its fading
_MOST_REMEMBERED_SAMPLES = 10_000_000
_LEAST_SAMPLES = 20


@dataclass
class _LearntError:
    """Iterative learning control: the mean error of one waveform's recent plays."""

    command: Array
    measured: Array
    plays: int = 1


class Tuner:
    """Starts from a probe. Commands count from rest; with `valved`, 0 shuts the vial."""

    def __init__(self, command: Array, measured: Array, rate_hz: float, *, valved: bool) -> None:
        self._plays: list[Play] = [(command, measured)]
        self._valved, self._dose, self._refits = valved, np.abs(command).sum(), 0
        self.response: HammersteinModel = identify(self._plays, rate_hz, valved=valved)[0]
        self._wander = _VIAL_WANDER if valved else 0.0
        self._strength = Drift(
            slope_sd=0.02 if valved else 0.04,
            wander_sd=0.0007 if valved else 0.002,
            sd=self._wander + 3e-4,
        )
        self._learnt: dict[Hashable, _LearntError] = {}
        # Each key's last misfit and deepest dip. None has those of the latest play.
        self._misfits: dict[Hashable, tuple[float, float]] = {None: (0.0, 0.0)}
        self._since_seen = 0.5  # a play's strength is that at its middle

    def strength(self, command: Array | None = None) -> float:
        """The source's strength over that in the probe: now, or halfway through a command."""
        dose = 0 if command is None else self._wear(command)
        return self._strength.after(self._since_seen + dose / 2)

    def command(self, target: Array, low: Array, high: Array, key: Hashable) -> Array:
        """The command for a target. Plays with one `key` share what is learnt of it."""
        aim = (target - self.response.offset) / self.strength(self._rough(target))
        return self.response.invert(aim - self._leftover(key), low, high)

    def answer(self, command: Array) -> Array:
        return self.response.predict(command) * self.strength()

    def forecast(self, command: Array, key: Hashable) -> Array:
        """The expected response to the next play, given the earlier plays of its `key`."""
        return (self.response.predict(command) + self._leftover(key)) * self.strength(command)

    def has_learnt(self, key: Hashable) -> bool:
        return key in self._learnt

    def rescale(self, factor: float) -> None:
        """Multiply the source's estimated strength by this factor."""
        self._strength.scale(factor)

    def height(self, command: Array) -> float:
        """What square pulses rise to, per unit of their command."""
        response = self.response
        late = round(response.rise_s(0.5) * response.rate_hz)
        # Serial controllers start later than the valve, which a fit takes for a negative surge.
        both = (response, replace(response, surge=None))
        answer = np.max([r.predict(np.pad(command, (0, late)))[late:] for r in both], axis=0)
        on = command > 0
        # The valve cuts a steady flow, so the controller's lag takes nothing from a brief pulse.
        start_s, half_s = response.rise_s(0.05), response.rise_s(0.5)
        settling = round((start_s + 6 * (half_s - start_s)) * response.rate_hz)
        settled = response.predict(np.full(settling + 1, command.max()))[-1] / command.max()
        height = max(np.quantile(answer[on] / command[on], 0.75), settled)
        return float(height) * self.strength(command)

    def learn_strength(self, command: Array, ratio: float, relative_sd: float) -> None:
        """Update the strength alone, from a play that gave `ratio` times its forecast."""
        forecast = self._wear_to_middle(command)
        self._strength.see(forecast * ratio, self._wander + relative_sd)

    def spend(self, command: Array) -> None:
        """Count the wear of a play from which nothing can be learnt."""
        self._since_seen += self._wear(command)

    def learn(
        self, command: Array, measured: Array, key: Hashable | None, *, again: bool = True
    ) -> None:
        """Learn from a play. Without a `key`, only the source's strength is updated."""
        response, forecast = self.response, self._wear_to_middle(command)
        rise, usable = measured - response.offset, np.isfinite(measured)
        expected = (response.predict(command) + self._leftover(key))[usable]
        strength = float(rise[usable] @ expected / (expected @ expected + 1e-300))
        misfit = _misfit(rise[usable], strength, expected)
        dip = self._deepest_dip(rise[usable] / max(strength, 1e-3), expected)
        if self._valved and self._is_freak(misfit, dip, key):
            return
        if refit := key is not None and self._refits < _REFITS:
            trusted = self._where_model_holds(command)
            plays = [*self._plays, (command, trusted * rise / forecast + response.offset)]
            more = strength / forecast
            with suppress(UnrelatedError):
                self.response, more = identify(
                    plays, response.rate_hz, valved=self._valved, earlier=response
                )
            self._refits += 1
            if key not in self._learnt or self._learnt[key].plays < 3:
                strength, expected = forecast * more, self.response.predict(command)[usable]
        rise = measured - self.response.offset
        misfit = _misfit(rise[usable], strength, expected)
        self._strength.see(max(strength, 1e-3), 0.0005 + self._wander + 0.3 * misfit)
        even = rise / self._strength.after() + self.response.offset
        if refit:
            self._plays = [self._plays[0], *self._plays[1:][-2:], (command, trusted * even)]
        if key is not None and again:
            self._remember(key, command, even)

    def _is_freak(self, misfit: float, dip: float, key: Hashable | None) -> bool:
        """Ignore an outlying trial unless the next repeats it, so that a glitch cannot mistune."""
        last_misfit, last_dip = self._misfits.get(key, self._misfits[None])
        self._misfits[key] = self._misfits[None] = misfit, dip
        return misfit > max(_ODD_MISFIT, 2 * last_misfit) or dip > max(_ODD_DIP, 2 * last_dip)

    def _deepest_dip(self, measured: Array, expected: Array) -> float:
        """The largest shortfall of any brief stretch, as a share of the level there."""
        from scipy.ndimage import uniform_filter1d

        size = max(round(_STRETCH_S * self.response.rate_hz), 1)
        shortfall = uniform_filter1d(expected - measured, size)
        return float(np.max(shortfall / self._level_near(expected)))

    def _level_near(self, expected: Array) -> Array:
        from scipy.ndimage import maximum_filter1d

        size = max(round(_STRETCH_S * self.response.rate_hz), 1)
        return np.asarray(
            np.maximum(maximum_filter1d(expected, size), 0.1 * expected.max() + 1e-300)
        )

    def _where_model_holds(self, command: Array) -> Array:
        """1, or NaN just after a vial shuts, which cuts the odor faster than a controller can."""
        holds, response = np.ones(len(command)), self.response
        n = round(2 * (response.rise_s(0.8) - response.rise_s(0.05)) * response.rate_hz)
        for shut in np.flatnonzero((command[:-1] > 0) & (command[1:] == 0) & self._valved):
            holds[shut : shut + n + round(response.rise_s(0.05) * response.rate_hz)] = np.nan
        return holds

    def _wear_to_middle(self, command: Array) -> float:
        half = self._wear(command) / 2
        self._strength.wear(self._since_seen + half)
        self._since_seen = half
        return self._strength.after()

    def _wear(self, command: Array) -> float:
        """A play's wear, in units of the probe's.

        By the gas drawn for a vial, and else by plays.
        """
        return float(np.abs(command).sum() / self._dose) if self._valved else 1.0

    def _rough(self, target: Array) -> Array:
        peak = float(np.abs(target - self.response.offset).max())
        return (target - self.response.offset) * self.response.steady_command(peak) / (peak or 1)

    def _remember(self, key: Hashable, command: Array, measured: Array) -> None:
        guess = self.response.predict(command) + self.response.offset
        measured = np.where(np.isfinite(measured), measured, guess)
        if learnt := self._learnt.pop(key, None):
            learnt.plays += 1
            weight = max(2 / learnt.plays, 0.25)
            learnt.command += weight * (command - learnt.command)
            learnt.measured += weight * (measured - learnt.measured)
        self._learnt[key] = learnt or _LearntError(command.copy(), measured)
        while sum(len(h.command) for h in self._learnt.values()) > _MOST_REMEMBERED_SAMPLES:
            del self._learnt[next(iter(self._learnt))]

    def _leftover(self, key: Hashable | None) -> Array | float:
        """What the model misses each time that this waveform plays."""
        if (learnt := self._learnt.get(key)) is None:
            return 0.0
        predicted = self.response.predict(learnt.command)
        missed = _denoised(learnt.measured - self.response.offset - predicted)
        if self._valved:
            return np.asarray(np.maximum(missed, -_MOST_MADE_UP * self._level_near(predicted)))
        return missed


def _misfit(rise: Array, strength: float, expected: Array) -> float:
    """How far the shape is from that expected, as a share of it."""
    wrong = _denoised(rise / max(strength, 1e-3) - expected)
    return float(np.linalg.norm(wrong) / (np.linalg.norm(expected) + 1e-300))


def _denoised(values: Array) -> Array:
    """Keep only the frequencies above the sensor's noise, so that tuning does not play noise."""
    from scipy import fft
    from scipy.ndimage import uniform_filter1d

    spectrum = fft.dct(values, norm="ortho")
    power = uniform_filter1d(spectrum**2, 65)
    noise = robust_sd(spectrum[len(spectrum) // 4 :]) ** 2
    kept = np.clip(1 - 1.5 * noise / np.maximum(power, 1e-300), 0, 1)
    return np.asarray(fft.idct(spectrum * kept, norm="ortho"))


def unclipped(measured: Array) -> Array:
    """NaN wherever a noisy sensor sat at its ceiling."""
    top = measured == np.nanmax(measured)
    moves = np.count_nonzero(np.diff(measured)) > 0.5 * np.count_nonzero(~top)
    return np.where(top & (top.sum() > 5) & moves, np.nan, measured)


def _over_zero(target: Array, at_rest: Array) -> Array:
    """Add the sensor's zero to a target that counts from it."""
    if len(at_rest) < 5:
        return target
    zero, doubt = at_rest.mean(), at_rest.std() / np.sqrt(len(at_rest))
    from_zero = abs(zero) > 3 * doubt and np.abs(target[[0, -1]]).min() < abs(zero) / 2
    return np.asarray(target + zero * from_zero)


def tune(
    target: ArrayLike,
    play: Callable[[Array], ArrayLike],
    *,
    rate_hz: float,
    limits: tuple[float, float],
    max_plays: int = 6,
) -> Array:
    """Find the command for which a device's output comes nearest to a waveform.

    Parameters
    ----------
    target : array
        The waveform, in the sensor's unit. One that starts or ends at 0 counts from what the sensor
        reads at a command of 0.
    play : callable
        Plays a command from rest, and gives what was measured, sample for sample. The first play is
        a probe of steps.
    rate_hz : float
        The sampling rate, in Hz.
    limits : (float, float)
        The lowest and the highest command.
    max_plays : int
        The probe counts as one.

    Returns
    -------
    numpy.ndarray
        The command. If the source fades with use, it is right for the next play.
    """
    aim = finite("target", target)
    positive("rate_hz", rate_hz)
    if len(limits) != 2 or not -np.inf < limits[0] < limits[1] < np.inf:
        raise InputError(f"limits must be (low, high), not {limits}.")
    if max_plays < 1 or len(aim) < _LEAST_SAMPLES:
        raise InputError(f"Tuning needs at least one play, and {_LEAST_SAMPLES} samples.")
    n, rest = len(aim), float(np.clip(0, *limits))
    low, high = (np.full(n, limit - rest, dtype=float) for limit in limits)

    def measure(command: Array) -> Array:
        measured = np.asarray(play(np.clip(rest + command, *limits)), dtype=np.float64)
        if measured.shape != (n,) or np.isfinite(measured).mean() < 0.5:
            raise InputError(f"play must give {n} numbers, one for each value of the command.")
        return unclipped(np.where(np.isfinite(measured), measured, np.nan))

    def probed(height: float) -> tuple[Tuner, Array]:
        command, steps = np.zeros(n), slice(n // 20, n - n // 5)
        command[steps] = probe(steps.stop - steps.start, rate_hz, 0, height)
        try:
            tuner = Tuner(command, measured := measure(command), rate_hz, valved=False)
        except UnrelatedError as error:
            raise InputError(f"Cannot tune: {error}. Check the sensor and the odor.") from None
        at_rest = measured[: steps.start + round(tuner.response.rise_s(0.01) * rate_hz / 2)]
        return tuner, _over_zero(aim, at_rest[np.isfinite(at_rest)]) if rest == 0 else aim

    height = 0.7 * max(low[0], high[0], key=lambda limit: (abs(limit), limit))
    (tuner, wanted), plays_left = probed(height), max_plays - 1
    command = tuner.command(wanted, low, high, "target")
    if 0 < (needed := np.quantile(np.abs(command), 0.98) / abs(height)) < 0.15 and plays_left > 2:
        # That probe told little of the small commands that matter.
        (tuner, wanted), plays_left = probed(1.5 * needed * height), plays_left - 1
    for _ in range(plays_left):
        command = tuner.command(wanted, low, high, "target")
        tuner.learn(command, measure(command), "target")
    return np.asarray(np.clip(rest + tuner.command(wanted, low, high, "target"), *limits))
