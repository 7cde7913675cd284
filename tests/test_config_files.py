import json
import shutil
from dataclasses import replace

import pytest
from conftest import TINY, assert_same_run, cli
from hypothesis import given
from hypothesis import strategies as st

import samewise
from samewise import SamewiseError
from samewise.training.options import Allowance, Options
from samewise.training.request import compose
from samewise.training.run import Run
from samewise.training.run_config import RunConfig

TOML = """# für die Quadrate
kind = "generator"
data = "photos"
images = 64
micro-batch = 8
size = "16x24"

[settings.adversarial]
r1_gamma = 2e-1
"""
YAML = """# für die Quadrate
kind: generator
data: photos
images: 64
micro_batch: 8
size: 16x24
seed:
settings:
  adversarial:
    r1_gamma: 2e-1
"""
FIELDS = {"kind": "generator", "data": "photos", "images": 64.0, "--micro-batch": "8", "size": [16, 24]}
JSON = json.dumps(FIELDS | {"settings": {"adversarial": {"r1_gamma": 0.2}}}, indent="\t")


def plan_of(run):
    return Run(run).read_config().plan


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        *(("a.toml", TOML, encoding) for encoding in ("utf-8", "utf-8-sig")),
        *(("a.YML", YAML, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        *(("a.json", JSON, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
    ],
    ids=lambda value: value[:9],
)
def test_a_file_says_the_same_however_it_was_saved(tmp_path, name, text, encoding, newline):
    (tmp_path / name).write_text(text, encoding, newline=newline)
    options = Options(images=64, micro_batch=8, size=(16, 24), settings={"adversarial": {"r1_gamma": 0.2}})
    assert compose({"out": "run"}, tmp_path / name)[0] == RunConfig("generator", tmp_path / "photos", options)


def test_options_win_over_the_file_and_settings_over_the_recipe(squares, tmp_path, capsys):
    (tmp_path / "a.toml").write_text('out = "run"\nminutes = 60\nseed = 5\n' + TOML.replace("images = 64", ""))
    cli("train", "generator", squares, "--config", tmp_path / "a.toml", "--images=32", "--seed=0", "--width=4")
    config = Run(tmp_path / "run").read_config()
    assert capsys.readouterr().out == f"{tmp_path / 'run'}\n"
    assert (config.options.minutes, config.options.images, config.options.seed) == (None, 32, 0)
    assert config.plan.settings["adversarial"]["r1_gamma"] == 0.2
    assert config.plan.settings["adversarial"]["canvas"] == 0.5


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.toml", b"minuts = 3", "minuts; did you mean minutes?"),
        ("a.toml", b"Batch_Size = 8", "did you mean batch?"),
        ("a.toml", b"[settings.adversarial]\nr1_gama = 1", "did you mean adversarial.r1_gamma?"),
        ("a.toml", b"[settings.adversarial]\nseed = 1", "move it above"),
        ("a.toml", b"[settings]\nr1_gamma = 1", "did you mean adversarial.r1_gamma?"),
        ("a.toml", b"[settings.warm_start.muon]\ngian = 1", "did you mean warm_start.muon.gain?"),
        ("a.toml", b"[settings.warm_start]\nshare = 1", "warm_start.share = 1 is not valid"),
        ("a.toml", b"[settings.architecture]\nsize = 32", "the size option"),
        ("a.toml", b"[settings.architecture]\nencoder = false", "a warm start needs"),
        ("a.toml", b"seed = 1\nsize = 64x64", "line 2"),
        ("a.toml", "# für".encode("cp1252"), "UTF-8"),
        ("a.yaml", b"sparsity: 1,5", "sparsity = '1,5' is not valid"),
        ("a.yaml", b"seed: 1\nseed: 2", "duplicate key"),
        ("a.yaml", b"seed: !!python/object/apply:os.getpid []", "cannot be read"),
        ("a.yaml", b"- seed", "no keys"),
        ("a.json", b'{"micro-batch": 8, "micro_batch": 16}', "given twice"),
        ("a.json", b'{"options": {}, "format_version": 2}', "newer samewise"),
        ("a.ini", b"seed = 1", ".toml"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(squares, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SamewiseError) as error:
        samewise.train("generator", squares, tmp_path / "run", config=tmp_path / name, images=8, width=4)
    assert cause in str(error.value)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("kind", "data"), [("generator", "squares"), ("translator", "squares"), ("flow", "fields")])
def test_a_runs_config_repeats_it_with_its_extensions(kind, data, request, tmp_path):
    samewise.train(kind, request.getfixturevalue(data), tmp_path / "first", images=160, seed=3, **TINY)
    samewise.resume(tmp_path / "first", images=40)
    samewise.train(config=tmp_path / "first/config.json", out=tmp_path / "second")
    assert_same_run(tmp_path / "first", tmp_path / "second")
    assert Run(tmp_path / "first").read_config() == Run(tmp_path / "second").read_config()


def test_a_plan_stands_until_an_option_that_shaped_it_changes(trained, three_colours, tmp_path):
    fields = json.loads((trained / "config.json").read_text())
    fields["plan"]["settings"]["sparsity"] = 0.4
    (file := tmp_path / "edited.json").write_text(json.dumps(fields))
    samewise.train(config=file, data=three_colours, out=tmp_path / "kept", images=16, seed=1)
    assert plan_of(tmp_path / "kept").settings == fields["plan"]["settings"]

    samewise.train(config=file, out=tmp_path / "by option", images=16, width=8)
    fields["options"]["width"] = 8
    file.write_text(json.dumps(fields))
    samewise.train(config=file, out=tmp_path / "by file", images=16)
    assert [plan_of(tmp_path / run).settings["architecture"]["width"] for run in ("by option", "by file")] == [8, 8]


def test_a_damaged_run_config_is_named(trained, tmp_path):
    shutil.copytree(trained, run := tmp_path / "run")
    Run(run).config.write_text(Run(run).config.read_text().replace('"seed"', '"sead"'))
    with pytest.raises(SamewiseError, match=r"config.json.*did you mean options.seed"):
        samewise.resume(run)


budgets = st.builds(Allowance, minutes=st.floats(1e-3, 1e6)) | st.builds(Allowance, images=st.integers(1, 10**12))
names = st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="/"), min_size=1, max_size=20)


@given(
    budgets,
    st.lists(budgets, max_size=2),
    names,
    st.builds(
        Options,
        size=st.none() | st.tuples(*[st.integers(16, 1024)] * 2),
        seed=st.integers(0, 2**70),
        batch=st.sampled_from([None, 8, 1024]),
        sparsity=st.none() | st.floats(0, 1e9),
        symmetry=st.sets(st.sampled_from(["periodic", "square", "sign"])).map(list),
        settings=st.dictionaries(st.sampled_from(["rate", "ramp_share"]), st.floats(0, 1)),
    ),
)
def test_any_config_survives_its_file(tmp_path_factory, budget, extensions, name, options):
    run = Run(tmp_path_factory.mktemp("run"))
    options = replace(options, minutes=budget.minutes, images=budget.images)
    run.write_config(config := RunConfig("flow", run.folder / f"data {name}", options, None, tuple(extensions)))
    assert run.read_config() == config
    assert compose({"out": "again"}, run.config)[0] == config
