"""Makes a package's entry points visible to new processes, without installing it."""

import os
import tomllib
from pathlib import Path

LAB_PLUGIN = Path(__file__).parents[2] / "examples" / "lab-plugin"


def search_path(folder, entry_points=None):
    """A PYTHONPATH with `folder`, and by default the entry points of examples/lab-plugin."""
    if entry_points is None:
        project = tomllib.loads((LAB_PLUGIN / "pyproject.toml").read_text())["project"]
        entry_points = project["entry-points"]
    info = folder / "my_lab_rig-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: my-lab-rig\nVersion: 1.0\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in entry_points.items():
            file.write(f"[{group}]\n")
            file.writelines(f"{name} = {target}\n" for name, target in points.items())
    inherited = os.environ.get("PYTHONPATH", "")
    return os.pathsep.join(filter(None, [str(folder), str(LAB_PLUGIN), inherited]))
