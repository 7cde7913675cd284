import os

import pytest
import torch

from samewise import SamewiseError
from samewise.layers.weights import Weights


def saved(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return Weights(path, "old")


def test_weights_in_the_old_format_come_back_exactly(tmp_path):
    tensors = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3)).state_dict()
    tensors |= {"view": tensors["0.weight"][1:].transpose(0, 1), "half": torch.randn(4).half()}
    torch.testing.assert_close(saved(tensors, tmp_path / "old.pth").read(), dict(tensors), rtol=0, atol=0)


def test_a_file_that_would_run_code_is_refused_and_runs_none(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with pytest.raises(SamewiseError, match="not a complete"):
        saved({"weight": Trap()}, tmp_path / "old.pth").read()
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("length", [0, 40, 200, -1])
def test_a_file_that_is_cut_short_is_refused(tmp_path, length):
    weights = saved({"weight": torch.randn(20)}, tmp_path / "old.pth")
    weights.path.write_bytes(weights.path.read_bytes()[:length])
    with pytest.raises(SamewiseError, match="not a complete"):
        weights.read()
