from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rigctl.cli.options import matching
from rigctl.errors import InputError

from . import info

Many = list[str] | None


def command(
    sessions: Annotated[list[str], Argument(metavar="SESSION...", help="Such as S.zarr.")],
    find: Annotated[bool, Option("--find", help="Add an ROI on each response.")] = False,
    clear: Annotated[bool, Option("--clear", help="Remove all the ROIs first.")] = False,
    remove: Annotated[Many, Option(metavar="N,N...", help="Remove these ROIs.")] = None,
    merge: Annotated[Many, Option(metavar="N,N...", help="Make one ROI of these.")] = None,
    add: Annotated[Many, Option(metavar="ROW,COLUMN", help="Add a disc here.")] = None,
    diameter_px: Annotated[float | None, Option(metavar="PX", help="Of new ROIs.")] = None,
    load: Annotated[Path | None, Option(metavar="FILE", help="Use this file's ROIs.")] = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Write a label image.")] = None,
    register: Annotated[
        bool, Option("--register", help="Give one animal's sessions the same ROIs.")
    ] = False,
) -> None:
    """List a session's ROIs, or change them and extract its traces again."""
    from rigctl.api import rois

    sessions = matching(sessions)
    edits = bool(find or clear or remove or merge or add)
    if edits + bool(load) + register > 1:
        raise InputError("--load and --register each go alone. Make other changes before or after.")
    if len(sessions) > 1 and (not register or save):
        raise InputError("Give one session, or several with --register alone.")
    if register:
        for session in rois.register_rois(sessions):
            pose = session.edits[-1].details
            down, right = pose["shift_px"]
            print(
                f"{session.path}: {len(session.results['imaging']['roi_ids'])} ROIs; moved "
                f"{down:.1f} px down and {right:.1f} px right, and turned "
                f"{pose['turn_degrees']:.1f} degrees (r = {pose['match']:.2f})"
            )
    elif load:
        info.show(rois.set_rois(sessions[0], load))
    elif edits:
        changed = rois.edit_rois(
            sessions[0],
            remove=[number for text in remove or () for number in _numbers("--remove", text, int)],
            merge=[_numbers("--merge", text, int) for text in merge or ()],
            add=[_numbers("--add", text, float, 2) for text in add or ()],
            find=find,
            clear=clear,
            diameter_px=diameter_px,
        )
        info.show(changed)
    elif not save:
        print(rois.roi_table(sessions[0]).round(1).to_string(index=False))
    if save:
        rois.save_rois(sessions[0], save)


def _numbers(option: str, text: str, kind: type, n: int | None = None) -> list[Any]:
    try:
        numbers = [kind(part) for part in text.split(",")]
    except ValueError:
        numbers = []
    if not numbers or len(numbers) != (n or len(numbers)):
        raise InputError(
            f'{option} takes {"two " if n else ""}numbers such as 12,40, not "{text}".'
        )
    return numbers
