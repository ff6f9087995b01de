"""What the ephys analysis adds to `Session.results`. None stands for NaN, which JSON lacks."""

from typing import NotRequired, TypedDict


class UnitSpikes(TypedDict):
    count: int
    spontaneous_hz: NotRequired[float]
    """In the clean air before the latest two trials."""


class Convergence(TypedDict):
    """The held-out error of each earlier model, against the seconds that it was fitted on."""

    fit_s: list[float]
    rmse: list[float | None]


class LnpModel(TypedDict):
    noise: str
    """The NAME of the conditions "NAME fresh" and "NAME frozen", or ""."""
    arrays: str
    """The prefix of its kernels and curves in `Session.derived`."""
    method: str
    fit_s: float
    stimulus_mean: float
    stimulus_sd: float
    sta_peak_lag_s: float
    kernel_peak_lag_s: float
    n_spikes: NotRequired[int]
    mean_rate_hz: NotRequired[float]
    heldout_correlation: float | None
    """None until there is held-out data, with which the keys below come too."""
    heldout_s: NotRequired[float]
    heldout_repeats: NotRequired[int]
    heldout_sd: NotRequired[float]
    heldout_rmse: NotRequired[float]
    heldout_correlation_2d: NotRequired[float | None]
    heldout_rmse_2d: NotRequired[float]
    noise_floor: NotRequired[float | None]
    convergence: NotRequired[Convergence]
    conditions: NotRequired[dict[str, "LnpModel"]]
    """The models of the other noises."""


class Responses(TypedDict):
    conditions: list[str]
    """In the order of the PSTHs' rows."""
    latest: int
    """The row of the latest trial's condition."""
    triangles: list[int]
    """The rows that the manifold is fitted to."""
    units: dict[str, str]
    """The prefix of each unit's PSTHs and rasters in `Session.derived`."""
    responding: list[str]


class EncodingManifold(TypedDict):
    arrays: str
    delay_s: float
    n_waveforms: int


class EphysSummary(TypedDict, total=False):
    """`spikes`, `lnp` and `manifold` are by unit."""

    spikes: dict[str, UnitSpikes]
    lnp: dict[str, LnpModel]
    responses: Responses
    manifold: dict[str, EncodingManifold]
