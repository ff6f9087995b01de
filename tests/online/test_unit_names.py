import pytest

import rigctl
from rigctl.errors import InputError
from rigctl.protocols.starters import FLY


def test_a_rig_may_not_give_a_sensor_the_name_of_an_electrodes_b_unit(tmp_path):
    second = '[sensors.electrode_B]\ndriver = "electrode"\nchannel = "ai4"\ngain = 1000\n'
    (tmp_path / "rig.toml").write_text((FLY / "rig.toml").read_text("utf-8") + second, "utf-8")
    with pytest.raises(InputError, match='named "electrode_B"'):
        rigctl.check(FLY / "white-noise.toml", tmp_path / "rig.toml")


def test_nor_may_an_imported_column_have_it(tmp_path):
    (tmp_path / "v.csv").write_text("x,x_B\n" + "0.1,0.2\n0.3,0.1\n" * 50)
    with pytest.raises(InputError, match='named "x_B"'):
        rigctl.import_files(tmp_path / "s.zarr", voltage=f"{tmp_path}/v.csv:x,x_B", rate_hz=20000)
