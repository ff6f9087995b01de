"""The order-code analyses against what was planted in simulated mice, and on real maps.

python benchmarks/order_code.py bulbs|alarm|maps
python benchmarks/order_code.py sessions FOLDER      records into FOLDER, unless it is there
"""

import sys
from pathlib import Path

import numpy as np
import pandas

import rigctl
from rigctl.analysis.order_code import Animal, Options, Study, clusters, mixtures, nulls
from rigctl.api.order_code import order_code_studies
from rigctl.io.inputs.amplitudes import read_amplitudes
from rigctl.report import truth
from support.simulated_mice import mice, record
from support.swapped_vials import session_of

SEEDS = range(101, 106)
MAPS = Path(__file__).parents[2] / "shared" / "data" / "glomerular-maps"


def show(title, rows):
    print(f"{title}, n = {len(rows)}: mean (range)")
    for name, values in pandas.DataFrame(rows).astype(float).items():
        print(f"  {name:48}{values.mean():.3g} ({values.min():.3g} to {values.max():.3g})")


def decoding_figures(study):
    found = {"chance": 1 / len(study.odors)}
    for (code, task), result in study.held_out.items():
        found[f"{code}, across {task}, held out"] = np.nanmean(result.correct)
        found[f"{code}, across {task}, shuffled"] = np.nanmean(result.shuffled)
    for task, scores in study.primacy_scores.items():
        at = study.n_dims
        found[f"order, across {task}, as the paper"] = study.order_scores[0][task][
            at, "direct"
        ].accuracy
        found[f"primacy, across {task}, as the paper"] = scores[at, "direct, p = 10"].accuracy
    return found


def mixture_figures(study):
    mixed = study.mixtures
    return {
        "mixtures between their components": mixed.triangles.between.mean(),
        "pairs of a series in order": mixtures.in_order(
            mixed.series, mixed.share, mixed.triangles.along
        ),
        "median distance aside": np.median(mixed.triangles.aside),
        "the same, of any three odors": np.median(mixed.arbitrary.aside),
    }


def null_figures(study):
    passing = [counts.p < nulls.SIGNIFICANCE for counts in study.null_counts.values()]
    return {
        "passes the hull test": study.hull.passed,
        "null receptors over the surrogates'": study.hull.observed / study.hull.surrogates.mean(),
        "clusters that pass the paper's test": np.mean(passing),
    }


def bulbs():
    for planted in (3, 6, 10):
        rows = []
        for seed in SEEDS:
            animals, odors, true = mice("odor-space", seed, receptor_dimensions=planted)
            study = Study(animals, odors)
            rows.append(
                {"dimension": study.n_dims, "right cluster": np.mean(study.clusters == true)}
            )
        show(f"odor-space, {planted} dimensions planted", rows)
    for panel, figures in (
        ("odor-space", decoding_figures),
        ("cross-animal", decoding_figures),
        ("morphs", mixture_figures),
    ):
        show(panel, [figures(Study(*mice(panel, seed)[:2])) for seed in SEEDS])
    for cloud in ("gaussian", "hull"):
        for noise in (1, 8):
            options = Options(n_dims=6, shuffles=200)
            made = (
                mice("odor-space", seed, noise=(1, noise), receptor_cloud=cloud)
                for seed in range(101, 111)
            )
            rows = [null_figures(Study(animals, odors, options)) for animals, odors, _ in made]
            show(f"odor-space, {cloud} receptors, latency noise x {noise}", rows)


def alarm():
    swapped = {0: 1, 1: 0}
    cases = {
        "right vials": (lambda odor, block: odor, 5, None),
        "two vials swapped after 5 blocks": (
            lambda o, block: swapped.get(o, o) if block >= 5 else o,
            0,
            5,
        ),
        "two vials swapped since the last session": (lambda o, block: swapped.get(o, o), 5, 0),
        "one odor in two vials, with no history": (lambda o, block: o if o != 1 else 0, 0, 0),
    }
    for title, (delivered, history_blocks, first_block) in cases.items():
        rows = []
        for seed in range(201, 241):
            accuracy, alarms = session_of(seed, delivered, history_blocks)
            rows.append({"any alarm": bool(alarms), "decoded": accuracy})
            if first_block is not None:
                block = alarms.get(frozenset(swapped), np.nan)
                rows[-1] = {"named": block >= 0, "blocks until then": block + 1 - first_block}
        show(title, rows)


def sessions(folder):
    if not Path(folder).exists():
        record(Path(folder), seed=101)
    opened = [rigctl.open_session(path) for path in sorted(Path(folder).glob("*.zarr"))]
    (study,) = order_code_studies(opened)
    true = []
    for animal in study.animals:
        first = next(session for session in opened if session.subject.id == animal.name)
        centres = truth.stored(first, 0, "glomerulus_centres_px").read()
        found = first.derived.array("roi_centres_px")[animal.rois]
        nearest = np.linalg.norm(found[:, None] - centres, axis=2).argmin(axis=1)
        true.append(truth.stored(first, 0, "receptor_clusters").read()[nearest])
    figures = {
        "glomeruli": len(study.tuning),
        "dimension (6 planted)": study.n_dims,
        "right cluster": np.mean(study.clusters == np.concatenate(true)),
        "one cloud, p": clusters.one_cloud_p(study.coordinates, np.random.default_rng(0)),
        "live decoding": np.mean([s.results["decoding"]["accuracy"] for s in opened]),
        "alarms": sum(len(s.results.get("alarms", ())) for s in opened),
    }
    figures |= decoding_figures(study) | mixture_figures(study) | null_figures(study)
    print("\n".join(f"{name:48}{float(value):.3g}" for name, value in figures.items()))


def maps():
    ma = [f"{MAPS}/ma-2012.xls:GIA{sheet}" for sheet in ("0512", "0513", "0409")]
    burton = f"{MAPS}/burton-2022.mat:respmatrix_"
    dims = [1, 2, 3, 4, 6, 8, 10, 15, 20]
    print(f"Stress-1 (%), data/shuffled, in {dims} dimensions")
    for sources in (*([sheet] for sheet in ma), ma, [f"{burton}omp111L_dF"], [f"{burton}*"]):
        tables = read_amplitudes(sources)[0]
        animals = [Animal.untimed(table.name, table.values) for table in tables]
        study = Study(animals, options=Options(landmarks=2000))
        pairs = (
            f"{100 * study.curve.stress[n - 1]:.1f}/{100 * study.curve.shuffled[n - 1]:.1f}"
            for n in dims
        )
        name = tables[0].name + f" and {len(tables) - 1} more" * (len(tables) > 1)
        print(f"{name} {study.tuning.shape}, elbow {study.curve.elbow}:", *pairs)


if __name__ == "__main__":
    {"bulbs": bulbs, "alarm": alarm, "sessions": sessions, "maps": maps}[sys.argv[1]](*sys.argv[2:])
