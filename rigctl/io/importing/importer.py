"""Makes a session from a lab's own files. Each file or sweep becomes a segment."""

from collections.abc import Mapping
from pathlib import Path

from rigctl.core.progress import Progress, part_of
from rigctl.errors import InputError
from rigctl.io.inputs.labels import read_labels
from rigctl.io.readers.movies import joined, open_movies
from rigctl.io.readers.options import ROLES, ImportOptions
from rigctl.io.readers.sources import FileCache, Pick, Source, as_units
from rigctl.io.readers.variables import SUFFIXES
from rigctl.model.results import counted
from rigctl.model.settings import AnalysisSettings
from rigctl.model.subject import Subject
from rigctl.storage.create import create_session

from .segments import SegmentWriter
from .trials import ConditionTable


def import_files(
    out: Path,
    given: Mapping[str, str],
    options: ImportOptions,
    settings: AnalysisSettings,
    subject: Subject,
    progress: Progress,
) -> None:
    """`given` maps a flag's name, such as "sniff", to FILE or FILE:COLUMNS."""
    sources = {role: Source.parse(given[role]) for role in ROLES if role in given}
    if not sources:
        raise InputError(f"Give something to import: --{', --'.join(ROLES)} or --nwb.")
    movies = open_movies(sources.pop("movie"), options.of("movie")) if "movie" in given else []
    rois = given.get("rois", settings.glomeruli.rois)
    if rois and not movies:
        raise InputError("ROIs need their movie. Give --movie too.")
    if movies and "traces" in given:
        raise InputError("Give --movie or --traces, but not both.")
    labels = read_labels(rois, movies[0].shape[1:]) if rois else None
    conditions = ConditionTable(given.get("conditions"), options.condition)
    about = {"kind": "import", "simulated": False, "rig": None, "protocol": None, "seed": None}
    create_session(out, about | {"subject": subject.model_dump(mode="json")}, settings, labels)
    writer = SegmentWriter(out, options, conditions, settings)
    groups, done = _groups(sources), 0
    for number, files in enumerate(groups):
        within = part_of(progress, number, len(groups))
        parts = _parts(sources, files, options, within) if sources else [{} for _ in movies]
        for k, picks in enumerate(parts):
            if len(groups) == len(parts) == 1:  # then several files are one movie, cut up
                own = [joined(movies)] if movies and "exposures" not in given else movies
            elif not (own := movies[done : done + 1]) and movies:
                raise _too_few(counted(len(movies), "movie"), "more files or sweeps of signals")
            writer.write(picks, own, part_of(within, k, len(parts)))
            done += 1
    if 1 < done < len(movies):
        raise _too_few(counted(len(movies), "movie"), f"{done} files or sweeps of signals")
    conditions.check_all_taken()


def _groups(sources: dict[str, Source]) -> list[dict[str, list[Path]]]:
    """The files to have open together: the first of each source, then the second, and so on."""
    if len(counts := {len(source.files) for source in sources.values()}) == 1:
        return [{role: [s.files[k]] for role, s in sources.items()} for k in range(counts.pop())]
    return [{role: source.files for role, source in sources.items()}]


def _parts(
    sources: dict[str, Source],
    files: dict[str, list[Path]],
    options: ImportOptions,
    progress: Progress,
) -> list[dict[str, Pick]]:
    """What each segment takes from each source."""
    cache = FileCache(sources, progress)
    picks = {
        role: [pick for path in paths for pick in cache.picks(role, path, options.of(role))]
        for role, paths in files.items()
    }
    one_trial = all(len(found) == 1 for role, found in picks.items() if role != "spikes")
    if (
        one_trial
        and len(picks.get("spikes", ())) > 1
        and files["spikes"][0].suffix.lower() in SUFFIXES
        and len(files["spikes"]) == 1
    ):
        picks["spikes"] = [as_units(picks["spikes"])]
    if len({len(found) for found in picks.values()}) > 1:
        found = ", ".join(f"{len(found)} for --{role}" for role, found in picks.items())
        raise InputError(
            f"Every source needs the same number of files or sweeps, but there are {found}."
        )
    return [dict(zip(picks, part, strict=True)) for part in zip(*picks.values(), strict=True)]


def _too_few(movies: str, signals: str) -> InputError:
    return InputError(f"Each trial needs a movie of its own, but there are {movies} and {signals}.")
