"""The manual against the code, without running its examples."""

import re
import shlex
import tomllib
from importlib.metadata import metadata

import pytest
import typer
from pydantic_core import to_jsonable_python

import rigctl
from rigctl.cli import app
from rigctl.config import rig
from rigctl.core import registry
from rigctl.model.settings import AnalysisSettings
from rigctl.protocols.starters import FLY, MOUSE
from rigctl.sim.faults import FAULTS
from rigctl.sim.settings.simulation import Quirks

CLI = typer.main.get_command(app)
SETTINGS = {name: field.annotation for name, field in AnalysisSettings.model_fields.items()}


def plug_ins(*kinds):
    loaded = [registry.load(kind, name) for kind in kinds for name in registry.names(kind)]
    return [getattr(cls, "Config", cls) for cls in loaded if cls.__module__.startswith("rigctl.")]


DEVICES = plug_ins("daq", "flow", "valve", "sensor", "camera", "spikes")
PROTOCOLS = plug_ins("protocol")
MODELS = {
    "rig": [rig.Rig, rig.Vial, rig.FinalValve, rig.Quality, *DEVICES],
    "protocols": [*PROTOCOLS, PROTOCOLS[0].model_fields["delivery"].annotation],
    "simulator": [Quirks, *plug_ins("backend")],
    "analysis": list(SETTINGS.values()),
    "commands": [rigctl.Subject],
}


def quoted(page):
    return {word for s in page.spans("code_inline") for word in re.findall(r"[\w-]+", s.content)}


def options(command):
    names = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
    return {name for name in names if name.startswith("--")}


def commands(page):
    lines = (line for b in page.blocks if not b.language for line in b.text.splitlines())
    return [command.strip() for line in lines for command in line.split("&&") if command]


def test_links_and_anchors_resolve(page, pages):
    for link in page.spans("link_open", "image"):
        target = link.attrs.get("href") or link.attrs["src"]
        name, _, anchor = target.partition("#")
        path = (page.path.parent / name).resolve() if name else page.path
        assert path.exists() or "://" in target, target
        if anchor and path in pages:
            titles = re.findall(r"^#+ (.*)", pages[path].text.lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], target


def test_the_readme_leads_to_every_page(pages, root):
    linked = {root / link.attrs["href"] for link in pages[root / "README.md"].spans("link_open")}
    assert set(root.glob("docs/*.md")) <= linked


def test_commands_parse_and_mean_the_same_in_powershell_and_cmd(page, root):
    for command in commands(page):
        bare = re.sub(r'"[^"$%`]*"', "", command)
        assert not re.search(r"""[#,;*'"$%`\\(){}<>|&^]| @""", bare), command
        match shlex.split(command.removeprefix("python -m ")):
            case ["rigctl", name, *arguments]:
                CLI.commands[name].make_context(name, arguments)
            case ["pip", "install", "-e", target]:
                extras = re.findall(r"[\w-]+", target.partition("[")[2])
                assert set(extras) <= set(metadata("rigctl").get_all("Provides-Extra"))
            case ["python", script, *_]:
                assert (root / script).is_file()
            case other:
                assert other in (["pytest"], ["nidaqmx", "installdriver"])


def test_commands_and_options_in_the_text_exist(page):
    for span in page.spans("code_inline"):
        if found := re.match(r"rigctl ([a-z]+)", span.content):
            assert set(re.findall(r"--[\w-]+", span.content)) <= options(CLI.commands[found[1]])


@pytest.mark.parametrize("name", CLI.commands)
def test_every_option_stands_in_a_section_about_its_command(name, pages):
    sections = [part for page in pages.values() for part in page.text.split("\n## ")]
    about = "".join(part for part in sections if f"rigctl {name}" in part)
    assert options(CLI.commands[name]) - set(re.findall(r"--[\w-]+", about)) == set()


def test_every_public_name_is_on_the_scripting_page(pages, root):
    modules = rigctl, rigctl.protocols, rigctl.delivery, rigctl.storage
    words = set(
        re.findall(r"\w+", " ".join(b.text for b in pages[root / "docs/scripting.md"].blocks))
    )
    names = {name for module in modules for name in module.__all__}
    assert names - words - quoted(pages[root / "docs/scripting.md"]) == set()


@pytest.mark.parametrize("name", MODELS)
def test_every_key_is_on_its_page(name, pages, root):
    keys = {key for model in MODELS[name] for key in model.model_fields}
    keys |= set(FAULTS) if name == "simulator" else set()
    assert keys - quoted(pages[root / f"docs/{name}.md"]) == set()


@pytest.mark.parametrize("name", ["rig", "protocols", "simulator", "analysis"])
def test_the_tables_defaults_are_the_codes(name, pages, root):
    """Of each row whose defaults are plain values. A protocol's section is held to its own."""
    checked = 0
    for section in pages[root / f"docs/{name}.md"].text.split("\n## "):
        title = section.partition("\n")[0].strip("`")
        own = title in registry.names("protocol")
        models = [registry.load("protocol", title)] if own else MODELS[name]
        tables = "".join(re.findall(r"\| Default \|.*\n((?:\|.*\n)+)", section))
        for keys, stated in re.findall(r"^\| (`.*?`) \| ([^|]+) \|", tables, re.M):
            keys = [key.rpartition(".") for key in re.findall(r"`(.*?)`", keys)]
            try:
                values = tomllib.loads(f"x = [{stated.replace('`', '')}]")["x"]
            except tomllib.TOMLDecodeError:
                continue
            for (table, _, key), value in zip(keys, values, strict=len(values) > 1):
                fields = [m.model_fields.get(key) for m in ([SETTINGS[table]] if table else models)]
                given = (f.get_default(call_default_factory=True) for f in fields if f)
                assert value in to_jsonable_python(list(given), fallback=str), key
                checked += 1
    assert checked > 20


def test_toml_examples_load(page, tmp_path):
    """Those that a page saves to a file are loaded by the commands that follow them."""
    for block in page.blocks:
        assert block.language in ("", "python", "toml", "csv", "bash", "text")
        if block.language == "toml" and not block.file:
            keys, path = tomllib.loads(block.text), tmp_path / "example.toml"
            if set(keys) <= set(rig.Rig.model_fields):
                path.write_text((FLY / "rig.toml").read_text() + block.text)
                rigctl.load_rig(path)
            else:
                path.write_text('protocol = "staircase"\n' * ("protocol" not in keys) + block.text)
                rigctl.load_protocol(path)


def test_csv_examples_are_read(pages, root, tmp_path):
    waveform, panel = (
        b.text for b in pages[root / "docs/protocols.md"].blocks if b.language == "csv"
    )
    (tmp_path / "waveform.csv").write_text(waveform)
    (tmp_path / "panel.csv").write_text(panel)
    played = rigctl.protocols.Waveform(file=tmp_path / "waveform.csv")
    assert set(rigctl.check(played, FLY / "rig.toml").conditions) == {"ramp", "bump"}
    odors = rigctl.protocols.OdorPanel(panel=tmp_path / "panel.csv")
    (loading,) = rigctl.plan_loadings(odors, MOUSE / "rig-two-lines.toml")
    assert "eugenol + hexanal 20:80 5%" in loading.plan.conditions
