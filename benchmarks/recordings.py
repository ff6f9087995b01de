"""rigctl on other laboratories' recordings, by the commands in the manual.

python benchmarks/recordings.py FOLDER
"""

import sys
import tempfile
import warnings
from pathlib import Path

import rigctl
from support.recordings import bulb, figures, import_all


def through_nwb(session, scratch):
    """Validation errors, critical findings, and whether import and replay give its results."""
    import pynwb
    from nwbinspector import Importance, inspect_nwbfile

    name = session.path.stem
    path = rigctl.export(session, scratch / f"{name}.nwb", to="nwb")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        critical = list(inspect_nwbfile(path, importance_threshold=Importance.CRITICAL))
    back = rigctl.import_files(scratch / f"{name}-back.zarr", nwb=path)
    same = rigctl.replay(back, scratch / f"{name}-replayed.zarr").results == session.results
    return pynwb.validate(path=str(path)), [found.check_function_name for found in critical], same


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder, scratch = Path(sys.argv[1]).resolve(), Path(temporary)
        sessions = import_all(folder, scratch / "all")
        for name, (measured, reference) in figures(folder, sessions).items():
            print(f"{name}: {measured:.6g} (reference {reference:g})", flush=True)
        for name, value in bulb(folder, scratch).items():
            print(f"bulb: {name}: {value:.4g}")
        for name, session in sessions.items():
            errors, critical, same = through_nwb(session, scratch)
            print(
                f"NWB of {name}: errors {errors}, critical {critical}, same results {same}",
                flush=True,
            )
