"""The paper's Table 1 and Figure 5 on MNIST7. Run it again to go on from where it stopped."""

import json
import os
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import tyro
from common import markdown_table, mean_and_range, run_all
from matplotlib.figure import Figure

import samewise
from samewise import files
from samewise.data.cache import load_images
from samewise.data.mnist import COLOURS
from samewise.data.write import write_image

TUPLES = 1000


@dataclass(frozen=True)
class Trial:
    recipe: str
    sparsity: float | None = None
    style_dimension: int | None = None
    domains: int = len(COLOURS)

    def __str__(self):
        return "-".join([self.recipe, *(f"{k}={v}" for k, v in list(vars(self).items())[1:] if v is not None)])


def table_rows(base):
    return {
        "Concatenation": Trial(f"{base}+concat"),
        "TGAN": Trial(f"{base}+tgan"),
        "CoGAN": Trial(f"{base}+cogan"),
        "Flow, λ = 0": Trial(base, sparsity=0),
        "Flow and sigmoid mask": Trial(f"{base}+sigmoid-mask"),
        "Flow and mask": Trial(base),
    }


def sweeps(base):
    own = None if base == "default" else 0.1  # that point is a row of the table
    return {
        "λ": {value: Trial(base, None if value == own else value) for value in (0, 0.1, 1, 3, 10)},
        "Fixed style dimension": {value: Trial(base, style_dimension=value) for value in (2, 4, 8, 16, 32)},
        "Domains": {count: Trial(base, domains=count) for count in range(2, len(COLOURS) + 1)},
    }


@dataclass(frozen=True)
class Study:
    out: Path
    images: int
    width: int

    def data(self, domains):
        return self.out / "data" / str(domains)

    def folder(self, trial, seed):
        return self.out / f"{self.images}-images-width-{self.width}" / f"{trial}-seed={seed}"

    def prepare(self, source):
        """The whole set, its first few domains, and true tuples made by recolouring training digits."""
        whole, true = self.data(len(COLOURS)), self.out / "data/true"
        if not whole.exists():
            samewise.dataset("mnist7", whole.with_name(f".{os.getpid()}"), source).rename(whole)
        for count in range(2, len(COLOURS)):
            for split, colour in product(("train", "test"), list(COLOURS)[:count]):
                if not (link := self.data(count) / split / colour).exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(Path("../..", whole.name, split, colour))
        if not true.with_suffix(".json").exists():
            digits = np.random.default_rng(0).permutation(load_images(whole, (32, 32)).pixels.max(3))[:TUPLES]
            for (number, digit), (name, colour) in product(enumerate(digits), COLOURS.items()):
                write_image(true / name / f"true-{number}", digit[..., None] * np.array(colour, "u1"))
            files.write(true.with_suffix(".json"), json.dumps(samewise.evaluate(true, whole)).encode())
        return json.loads(true.with_suffix(".json").read_text())

    def train(self, trial, seed):
        run, options = self.folder(trial, seed), vars(trial).copy()
        if (run / "config.json").exists():
            samewise.resume(run)
        else:
            data = self.data(options.pop("domains"))
            samewise.train("generator", data, run, images=self.images, width=self.width, seed=seed, **options)

    def result(self, trial, seed, domains):
        """The scores of a run on its first `domains`."""
        path = self.folder(trial, seed) / f"scores-{domains}.json"
        if not path.exists():
            model = samewise.load(path.parent)
            scores = samewise.evaluate(model, self.data(domains), count=TUPLES)
            scores |= {key: value for key, value in model.inspect().items() if key == "style_dimension"}
            scores["misalignment"] = misalignment(model.sample(TUPLES), list(COLOURS)[:domains])
            files.write(path, json.dumps(scores).encode())
        return json.loads(path.read_text())


def misalignment(tuples, names):
    """Pixel error against the recoloured first member, over the error between unrelated digits."""
    true = np.stack([tuples[names[0]].max(3, keepdims=True) * np.array(COLOURS[name], "f4") for name in names[1:]])
    error = np.abs(true - np.stack([tuples[name] for name in names[1:]])).mean()
    return float(error / max(np.abs(true - np.roll(true, 1, 1)).mean(), 1e-6))


COLUMNS = {
    "Fréchet": ("frechet", 1),
    "Joint Fréchet": ("joint_frechet", 1),
    "Precision": ("precision", 2),
    "Recall": ("recall", 2),
    "DIPD": ("dipd", 2),
    "Misalignment": ("misalignment", 2),
    "Style dimension": ("style_dimension", 0),
}


def cells(results):
    return [mean_and_range([r[key] for r in results if key in r], digits) for key, digits in COLUMNS.values()]


def draw(path, swept):
    figure = Figure((10, 5.5), layout="constrained")
    titles = list(sweeps("plain"))
    axes = figure.subplots(2, len(titles), sharey="row")
    for (row, measure), (base, title) in product(enumerate(("Joint Fréchet", "Misalignment")), swept):
        panel, points = axes[row, titles.index(title)], swept[base, title]
        means = [np.mean([result[COLUMNS[measure][0]] for result in results]) for results in points.values()]
        panel.plot(means, "o-", label=base)
        panel.set_xticks(range(len(points)), [f"{value:g}" for value in points])
        panel.set(xlabel=title, ylabel=measure if title == titles[0] else None)
        panel.grid(alpha=0.3)
    for panel in axes[:, 0]:
        panel.set_ylim(bottom=0)
    axes[0, 0].legend(title="Base")
    figure.savefig(path, dpi=90)


def main(
    out: Path = Path("runs/mnist7"),
    source: str = "download",
    images: int = 64_000,
    width: int = 16,
    seeds: int = 1,
    table: tuple[str, ...] = ("plain", "default"),
    sweep: tuple[str, ...] = ("plain",),
    jobs: int = 2,
):
    """Train and score every run, then write OUT/results.md and OUT/sweeps.png.

    Args:
        out: Holds the data, the runs and the results. Give a new one after changing the source or the code.
        source: Of the digits, as for `samewise dataset`.
        images: The budget of each run.
        width: Of all networks. The paper's is 512.
        seeds: Runs per row.
        table: The bases to compare the methods on.
        sweep: The bases to sweep.
        jobs: Runs at a time, each on one thread.
    """
    study, everything = Study(out, images, width), len(COLOURS)
    true = study.prepare(source)
    # As in the paper, the sweep over domains is scored on the first two, which all its runs have.
    rows = {(base, name): (trial, everything) for base in table for name, trial in table_rows(base).items()}
    for base in sweep:
        for title, trials in sweeps(base).items():
            rows |= {(base, title, x): (trial, 2 if title == "Domains" else everything) for x, trial in trials.items()}
        rows[base, "Concatenation, domains", 2] = Trial(f"{base}+concat", domains=2), 2
    runs = dict.fromkeys((trial, seed) for seed in range(seeds) for trial, _ in rows.values())
    run_all([partial(study.train, *run) for run in runs], jobs)
    needed = list(dict.fromkeys((trial, seed, domains) for trial, domains in rows.values() for seed in range(seeds)))
    found = dict(zip(needed, run_all([partial(study.result, *job) for job in needed], jobs), strict=True))
    results = {key: [found[trial, seed, domains] for seed in range(seeds)] for key, (trial, domains) in rows.items()}

    compared = [["", "True tuples", *cells([true])]]
    compared += [[*key, *cells(r)] for key, r in results.items() if len(key) == 2]
    varied = [[*key, *cells(r)] for key, r in results.items() if len(key) == 3]
    text = f"{images:,} images a run, width {width}, {seeds} seed(s).\n\n"
    text += markdown_table(["Base", "Method", *COLUMNS], compared) + "\n"
    text += markdown_table(["Base", "Sweep", "Value", *COLUMNS], varied)
    files.write(out / "results.md", text.encode())
    if sweep:
        swept = {(b, title): {x: results[b, title, x] for x in xs} for b in sweep for title, xs in sweeps(b).items()}
        draw(out / "sweeps.png", swept)
    print(text)


if __name__ == "__main__":
    tyro.cli(main)
