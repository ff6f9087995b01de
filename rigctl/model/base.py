"""The base of everything that users write in a file."""

from pydantic import BaseModel, ConfigDict

# Outputs are commanded once a tick. The DAQ clock runs at a whole multiple of this rate.
TICK_HZ = 1000


class Settings(BaseModel):
    """Unknown keys are errors, so that a misspelt one never takes its default."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        defer_build=True,
    )
