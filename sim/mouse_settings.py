"""The [simulation] keys of the mouse and its microscope."""

from pydantic import Field

from rigctl.model.base import Settings


class MouseSettings(Settings):
    glomeruli: int = Field(250, ge=1, le=2000, description="How many the camera sees.")
