"""A model file opens whole or is refused, and never runs code."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.utils._pytree import tree_flatten, tree_unflatten

import samewise
from samewise import SamewiseError
from samewise.data.pixel_format import PixelFormat
from samewise.generator import recipes
from samewise.generator.model import Description, Generator
from samewise.generator.network import Network

STORED = {kind: Path(__file__).parent / f"stored/{kind}-1.safetensors" for kind in ("generator", "translator", "flow")}


def fields_of(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["samewise"])


def use(model):
    if isinstance(model, Generator):
        return np.stack(list(model.sample(1).values()))
    own = getattr(model.description, "condition", model.description.pixels)
    image = np.full((*model.size, own.channels), (own.low + own.high) / 2).astype(own.dtype)
    return model.translate(image, *model.domains[:1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields, _: fields.update(format_version=2), "newer samewise"),
        (lambda fields, _: fields.update(domains=["../up", "red"]), "not a generator's model"),
        (lambda fields, _: fields.update(domains=list(map(str, range(10**5)))), "not a generator's model"),
        (lambda fields, _: fields["config"].update(width=1024, max_width=1024), "not a generator's model"),
        (lambda fields, _: fields["config"].update(size=[10**6, 10**6]), "not a generator's model"),
        (lambda fields, _: fields["config"]["content"].update(layers=10**12), "not a generator's model"),
        (lambda _, tensors: tensors.update({"latent.gates": tensors["latent.gates"].double()}), "not a generator's"),
        (lambda _, tensors: tensors["latent.gates"].fill_(torch.nan), "not finite"),
    ],
)
def test_an_altered_file_is_refused(tmp_path, change, message):
    fields, tensors = fields_of(STORED["generator"]), load_file(STORED["generator"])
    change(fields, tensors)
    save_file(tensors, tmp_path / "altered", {"samewise": json.dumps(fields)})
    with pytest.raises(SamewiseError, match=message):
        samewise.load(tmp_path / "altered")


def test_other_files_are_refused_and_run_nothing(trained, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap()))
    torch.save(Trap(), tmp_path / "checkpoint.pt")
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign")
    save_file({}, tmp_path / "deep", {"samewise": "[" * 10**6})
    (tmp_path / "huge header").write_bytes((2**62).to_bytes(8, "little") + b"{}")
    for path in *tmp_path.iterdir(), trained / "state.safetensors":
        with pytest.raises(SamewiseError, match=path.name):
            samewise.load(path)
    assert not (tmp_path / "sprung").exists()


@given(st.sampled_from(list(STORED.values())), st.data())
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, stored, data):
    content, path = stored.read_bytes(), tmp_path_factory.mktemp("cut") / "model"
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(SamewiseError, match="cut short"):
        samewise.load(path)


@pytest.mark.parametrize("kind", STORED)
@settings(max_examples=60)
@given(st.data(), st.sampled_from([None, True, -1, 0, 1, 2, 3, 17, 1024, 10**12, 1e-30, 1e300, "", "../a", [], {}]))
def test_with_any_one_value_changed_a_file_is_refused_or_works(tmp_path_factory, kind, data, value):
    leaves, layout = tree_flatten(fields_of(STORED[kind]))
    leaves[data.draw(st.integers(0, len(leaves) - 1))] = value
    path = tmp_path_factory.mktemp("changed") / "model"
    save_file(load_file(STORED[kind]), path, {"samewise": json.dumps(tree_unflatten(leaves, layout))})
    try:
        assert np.isfinite(use(samewise.load(path, "cpu"))).all()
    except SamewiseError as error:
        assert str(path) in str(error) or "learnt nothing" in str(error)


@given(
    st.tuples(*[st.integers(16, 40)] * 2),
    st.lists(st.from_regex(r"\w[\w '\"<-]{0,8}", fullmatch=True), min_size=2, max_size=4, unique=True),
    st.sampled_from([recipes.default, recipes.plain]),
    st.sampled_from([(3, "uint8", 0, 255), (1, "uint16", 7, 4000), (1, "float32", -1e-9, 1e-7)]),
)
def test_any_generator_survives_its_file(tmp_path_factory, size, domains, recipe, pixels):
    architecture, path = recipe(size, 4, 8).architecture, tmp_path_factory.mktemp("saved") / "model"
    description = Description("generator", architecture, domains, PixelFormat(*pixels))
    Generator(network := Network(architecture, len(domains), pixels[0]), description).save(path)
    opened = samewise.load(path, "cpu")
    assert opened.description == description
    torch.testing.assert_close(opened.network.state_dict(), network.state_dict(), rtol=0, atol=0, check_stride=False)
