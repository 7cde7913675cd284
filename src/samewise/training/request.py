"""A new run's configuration, from a command's options and a config file. The options win."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.progress import say
from samewise.schema import describe_unknown, keys_of, merged, validated
from samewise.training.locations import hub_id, model_file
from samewise.training.options import Options
from samewise.training.run import Run
from samewise.training.run_config import FREE, RunConfig, run_config
from samewise.training.table_file import read_table

REQUIRED = {"kind": "a kind of model", "data": "the data", "out": "a run folder as --out"}
PATHS, MODELS = ("data", "out", "pairs", "vgg_weights"), ("teacher", "start_from")


def compose(given: dict[str, Any], file: PathLike | None) -> tuple[RunConfig, Run]:
    """`given` has the kind, data, out and options, where `None` says nothing."""
    given = {name: value for name, value in given.items() if value is not None}
    written, earlier = _read(Path(file)) if file else ({}, None)
    has_own_budget = "minutes" in given or "images" in given
    overruled = ["minutes", "images"] * has_own_budget + ["width"] * ("start_from" in given)
    fields = merged({name: value for name, value in written.items() if name not in overruled}, given)
    _require_known(fields)
    for name, wanted in REQUIRED.items():
        if not fields.get(name):
            raise SamewiseError(f"Give {wanted}, or `{name}` in a config file.")

    kind, data, out = (fields.pop(name) for name in REQUIRED)
    fields = {name: _located(name, value) for name, value in fields.items()}
    options = validated(Options, **_design_of(fields.get("start_from"), kind) | fields)
    config = validated(RunConfig, kind=kind, data=Path(data).resolve(), options=options)
    if earlier:
        config = _repeating(earlier, config if has_own_budget else replace(config, extensions=earlier.extensions))
    return config, Run(Path(out))


def _read(file: Path) -> tuple[dict[str, Any], RunConfig | None]:
    """The file's values, and the run that it describes if it is a run's own."""
    fields, earlier = read_table(file), None
    if "options" in fields:
        earlier = run_config(fields, file)
        fields = {"kind": earlier.kind, "data": earlier.data, **asdict(earlier.options)}
    fields = {name: value for name, value in fields.items() if value is not None}
    for name in fields.keys() & {*PATHS, *MODELS}:
        path = os.path.expanduser(str(fields[name]))  # noqa: PTH111, since pathlib's raises for an unknown user
        fields[name] = path if name in MODELS and hub_id(path, file.parent) else file.parent.resolve() / path
    return fields, earlier


def _require_known(fields: dict[str, Any]) -> None:
    known = [*REQUIRED, *keys_of(Options)]
    for name in fields:
        if name not in known:
            raise SamewiseError(f"{describe_unknown(name, known)} A recipe's own values go under settings.")
    tables = [fields.get("settings")]
    for table in tables:  # in TOML, a line added at the end falls into the last table
        if isinstance(table, dict):
            tables += table.values()
            if strays := table.keys() & {*FREE, *REQUIRED, "recipe"}:
                raise SamewiseError(
                    f"{min(strays)} is an option, not one of the recipe's settings; move it above them."
                )


def _design_of(parent: Any, kind: str) -> dict[str, Any]:
    """The options that gave a model its design, if it is still in its run's folder."""
    if not isinstance(parent, Path) or not Run(parent.parent).is_run:
        return {}
    config = Run(parent.parent).read_config()
    own = config.options
    # Only wrapping around is built into a network. New data need not obey the other symmetries.
    design: dict[str, Any] = {"recipe": own.recipe, "symmetry": "periodic" if "periodic" in own.symmetry else ""}
    design |= {"style_dimension": own.style_dimension} if kind == "generator" else {}
    return design if config.kind == kind else {}


def _located(name: str, value: Any) -> Any:
    """Paths become absolute, so that the run resumes from any folder."""
    if name not in (*PATHS, *MODELS) or not isinstance(value, str | os.PathLike):
        return value
    if name == "teacher" and Run(Path(value)).teacher.is_file():  # a translator's run has one to lend
        return Run(Path(value)).teacher.resolve()
    return (model_file(value) if name in MODELS else Path(value)).resolve()


def _repeating(earlier: RunConfig, config: RunConfig) -> RunConfig:
    """The earlier run's choices stand on any machine and budget, unless an option that shaped them has changed."""
    if earlier.plan and earlier.plan.request_digest == config.request_digest:
        return replace(config, plan=replace(earlier.plan, data_digest=""))
    if earlier.plan:
        say("The options differ from those that the file's plan was made for, so its choices are made afresh.")
    return config
