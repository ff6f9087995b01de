import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from rigctl.config import registry, rig
from rigctl.model import settings
from rigctl.sim.faults import FAULTS
from rigctl.sim.settings import Quirks

ROOT = Path(__file__).parents[1]


def page(pattern):
    return "".join(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob(pattern)))


def test_the_readmes_commands_run(cli, tmp_path):
    commands = re.findall(
        r"^rigctl ((?:init|check|run|info|analyze|replay) .*)", page("README.md"), re.M
    )
    for command in commands:
        cli(*shlex.split(command))
    assert len(commands) == 6
    assert (tmp_path / "cell1-report/report.html").is_file()


def test_the_manuals_python_runs(tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", page("docs/python.md") + page("docs/format.md"), re.S
    )
    code = "\n".join([*blocks, "assert events[-1]['reason'] == 'completed'"])
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, b"")


def _keys(*models):
    return {key for model in models for key in model.model_fields} - {"analysis"}


def _plug_ins(*kinds):
    loaded = [registry.load(kind, name) for kind in kinds for name in registry.names(kind)]
    return [getattr(cls, "Config", cls) for cls in loaded if cls.__module__.startswith("rigctl.")]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        (
            "rig",
            _keys(
                rig.Rig,
                rig.Vial,
                rig.FinalValve,
                rig.Quality,
                *_plug_ins("daq", "flow", "valve", "sensor", "camera", "spikes"),
            ),
        ),
        ("protocols", _keys(*_plug_ins("protocol"))),
        ("simulator", _keys(Quirks, *_plug_ins("backend")) | set(FAULTS)),
        (
            "analysis",
            _keys(*(f.annotation for f in settings.AnalysisSettings.model_fields.values())),
        ),
    ],
)
def test_every_key_is_in_the_manual(name, keys):
    quoted = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", page("docs/*.md")))))
    assert keys - quoted == set(), name
