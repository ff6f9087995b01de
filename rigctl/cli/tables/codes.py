from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rigctl.cli.sessions.analyze import Formats

NewFolder = Annotated[Path, Option(metavar="DIR", help="The folder to create.")]


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


def command(
    out: NewFolder,
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="[SOURCE]...", help='Tables, movies ("run*.tif" joins runs) or a session.'
        ),
    ] = None,
    synthetic: Annotated[
        list[str] | None, _text("turbulent|boundary", "Add a synthetic plume.")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Of the synthetic plumes.")] = 0,
    frames: Annotated[int, _text("N", "Their length, at 15 Hz.")] = 36_000,
    location: Annotated[str | None, _text("COLUMN", "Where each row was taken.")] = None,
    value: Annotated[str | None, _text("COLUMN", "Each row's concentration.")] = None,
    bins: Annotated[int | None, Option(min=2, metavar="N", help="Group the locations.")] = None,
    background: Annotated[Path | None, _text("IMAGE", "A movie's view with no odor.")] = None,
    flat: Annotated[Path | None, _text("IMAGE", "Its view of uniform odor.")] = None,
    obscured: Annotated[Path | None, _text("IMAGE", "Not 0 where it cannot see.")] = None,
    source_level: Annotated[float, _text("X", "The source's value, once corrected.")] = 1.0,
    region: Annotated[
        tuple[int, int, int, int] | None, _text("TOP BOTTOM LEFT RIGHT", "The grids' pixels.")
    ] = None,
    flow: Annotated[str, _text("right|left|down|up", "The way the air goes.")] = "right",
    jitter: Annotated[int, Option(min=0, metavar="PX", help="The diagonal offsets.")] = 3,
    time_last: Annotated[
        bool | None,
        Option("--time-last/--time-first", help="A movie's axes. Default: last only in .mat."),
    ] = None,
    method: Annotated[str | None, _text("recommended|published", "The extrapolation.")] = None,
    formats: Formats = "png",
) -> None:
    """Find the codes of concentration that best tell where in a plume a sample was taken."""
    from rigctl.analysis.navigation_code import Environment
    from rigctl.api.codes import navigation_report

    made = [Environment.synthetic(name, seed=seed, n_frames=frames) for name in synthetic or ()]
    options: dict[str, Any] = {"method": method, "location": location, "value": value, "bins": bins}
    options |= {"background": background, "flat": flat, "obscured": obscured, "flow": flow}
    options |= {"source_level": source_level, "region": region, "jitter_px": jitter}
    options |= {"time_last": time_last, "formats": formats, "on_finding": print}
    print(f"Wrote {navigation_report([*(sources or ()), *made], out, **options)}")
