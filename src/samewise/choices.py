"""The names that options take. Apart, so that `--help` imports nothing else."""

from typing import Literal

Kind = Literal["generator", "translator", "flow"]
Device = Literal["cpu", "cuda", "mps"]
Precision = Literal["bf16", "float32"]
FeatureName = Literal["fast", "fid", "inception", "dinov2"]
