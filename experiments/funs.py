"""The FUNS supplement's tables S.1 to S.3. Run it again to go on from where it stopped."""

import json
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import tyro
from common import markdown_table, mean_and_range, run_all

import samewise
from samewise import files
from samewise.data.pairs import load_held_out_pairs, load_pairs
from samewise.evaluation.ensembles import Ensembles
from samewise.evaluation.findings import Findings
from samewise.evaluation.options import EvaluationOptions
from samewise.evaluation.scorer import Scorer

METHODS = {"cvae": "CVAE", "vunet": "VUNet", "punet": "PUNet", "default": "FUNS"}
LOSSES = {"flow": "flow", "flow+recons": "+ recons", "flow+recons+squeeze": "+ squeeze", "default": "+ entropy"}
RECIPES = {"chc": METHODS | LOSSES, "celeba": METHODS}
TEMPERATURES = 1.0, 0.8
OPTIONS = {"chc": {"size": 64, "symmetry": "periodic,square,sign"}, "celeba": {"size": 32}}
LOOKS = {"Fréchet": ("frechet", 1), "LPIPS": ("lpips", 3), "c-LPIPS": ("c_lpips", 3)}
PARTS = {
    "Condition error": ("condition_error", 3),
    "dim(z_sp)": ("specific_dimension", 0),
    "Error from z_iv": ("invariant_probe_error", 3),
    "Bits per dimension": ("bits_per_dimension", 3),
}


@torch.no_grad()
def appearance(model, data, temperature):
    """The part of `samewise.evaluate` that the first two tables need. Its probes take most of its time."""
    options, train = EvaluationOptions(temperature=temperature), load_pairs(data, model.size)
    scorer = Scorer(options, model.size, Findings())
    return Ensembles(model, train, load_held_out_pairs(data, train), scorer, options).appearance()


@dataclass(frozen=True)
class Study:
    out: Path
    minutes: float

    def prepare(self, task, **options):
        if not (self.out / task).exists():
            samewise.dataset(task, self.out / f".{task}-{os.getpid()}", **options).rename(self.out / task)
        samewise.check(self.out / task, OPTIONS[task]["size"])  # so that no run pays for decoding

    def results(self, task, recipe, seed):
        """The scores of one run, by temperature."""
        run, data = self.out / f"{self.minutes:g}-minutes" / f"{task}-{recipe}-seed={seed}", self.out / task
        if not (path := run / "scores.json").exists():
            if (run / "config.json").exists():
                model = samewise.resume(run)
            else:
                model = samewise.train(
                    "flow", data, run, minutes=self.minutes, recipe=recipe, seed=seed, **OPTIONS[task]
                )
            scores = [samewise.evaluate(model, data) if recipe in LOSSES else appearance(model, data, 1)]
            if recipe in METHODS:
                scores += [appearance(model, data, temperature) for temperature in TEMPERATURES[1:]]
            files.write(path, json.dumps(scores).encode())
        return json.loads(path.read_text())


def tables(runs):
    """`runs` has, for each recipe and each seed, the scores at each temperature."""

    def cells(recipe, columns, temperature=0, suffix=""):
        scores = [run[temperature] for run in runs[recipe]]
        return [
            mean_and_range([s[key + suffix] for s in scores if key + suffix in s], n) for key, n in columns.values()
        ]

    looks = [[name, t, *cells(r, LOOKS, n)] for r, name in METHODS.items() for n, t in enumerate(TEMPERATURES)]
    looks.append(["Real data", "", *cells("default", LOOKS, suffix="_real")])
    text = markdown_table(["Method", "T", *LOOKS], looks)
    if LOSSES.keys() <= runs.keys():
        parts = [[name, *cells(recipe, PARTS)] for recipe, name in LOSSES.items()]
        parts.append(["Real data", *cells("default", PARTS, suffix="_real")])
        text += "\n" + markdown_table(["Losses", *PARTS], parts)
    return text


def main(out: Path = Path("runs/funs"), celeba: Path | None = None, minutes: float = 15, seeds: int = 1, jobs: int = 2):
    """Train and score every run, then write OUT/results.md.

    Args:
        out: Holds the data, the runs and the results. Give a new one after changing the code.
        celeba: A copy of CelebA, as for `samewise dataset`. Without it, only the simulated fields are used.
        minutes: The budget of each run.
        seeds: Runs per row.
        jobs: Runs at a time, each on one thread.
    """
    study, tasks = Study(out, minutes), ["chc", "celeba"] if celeba else ["chc"]
    study.prepare("chc")
    if celeba:
        study.prepare("celeba", source=celeba, attributes="Smiling")
    trials = [(task, recipe, seed) for task in tasks for recipe in RECIPES[task] for seed in range(seeds)]
    found = dict(zip(trials, run_all([partial(study.results, *trial) for trial in trials], jobs), strict=True))
    text = f"{minutes:g} minutes on one thread a run, {seeds} seed(s).\n"
    for task in tasks:
        runs = {recipe: [found[task, recipe, seed] for seed in range(seeds)] for recipe in RECIPES[task]}
        text += f"\n## {task}\n\n{tables(runs)}"
    files.write(out / "results.md", text.encode())
    print(text)


if __name__ == "__main__":
    tyro.cli(main)
