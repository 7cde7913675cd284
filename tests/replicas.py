"""Run by each process of a job: trains every kind, then leaves its own state and what it wrote for comparison."""

import json
import sys
from pathlib import Path

import pytest
import torch
from conftest import TINY, small_paper
from safetensors.torch import save_file

import samewise
from samewise import files, peers, sitting
from samewise.generator import recipes
from samewise.layers.adaptive import AdaptiveAugment
from samewise.training.run import Run

CASES = {
    "default": ("generator", "squares", {"images": 1200}),
    "paper": ("generator", "squares", {"images": 320, "recipe": "paper"}),
    "cogan": ("generator", "many", {"images": 96, "recipe": "plain+cogan"}),
    "parts": ("generator", "squares", {"images": 320, "batch": 32, "micro_batch": 8}),
    "translator": ("translator", "squares", {"images": 640}),
    "flow": ("flow", "fields", {"minutes": 0.12}),
}


def main(out, **data):
    patch, fit, replacing, append_log = pytest.MonkeyPatch(), sitting.fit, files.replacing, Run.append_log
    written = []

    def fit_and_tell(trainee, run, *arguments):
        fit(trainee, run, *arguments)
        stem = out / f"{run.folder.name}-{peers.rank()}"
        shared = {name: x for name, x in trainee.state_dict().items() if not name.endswith("signs")}  # not yet pooled
        save_file({name: x.contiguous().clone() for name, x in shared.items()}, f"{stem}.safetensors")
        stem.with_suffix(".json").write_text(json.dumps([str(p) for p in written if p.is_relative_to(run.folder)]))

    # Alone, the first would raise the strength of augmentation, and the second lower it.
    observe, adjust = AdaptiveAugment.observe, AdaptiveAugment.adjust
    patch.setattr(AdaptiveAugment, "observe", lambda self, _: observe(self, torch.tensor([1, 1 - peers.rank()])))
    patch.setattr(AdaptiveAugment, "adjust", lambda self, _: adjust(self, 2000))
    patch.setattr(recipes, "paper", small_paper)
    patch.setattr(sitting, "fit", fit_and_tell)
    patch.setattr(files, "replacing", lambda path, **options: written.append(path) or replacing(path, **options))
    patch.setattr(Run, "append_log", lambda run, record: written.append(run.log) or append_log(run, record))
    for name, (kind, images, options) in CASES.items():
        samewise.train(kind, data[images], out / name, **TINY | {"batch": 16} | options)


if __name__ == "__main__":
    main(Path(sys.argv[1]), **json.loads(sys.argv[2]))
