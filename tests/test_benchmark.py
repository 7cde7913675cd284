import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import samewise
from samewise import SamewiseError
from samewise.cli.reports import print_timings
from samewise.timing import suite
from samewise.timing.arithmetic import operations_in


def test_it_times_every_task_through_the_api_and_the_command_line(monkeypatch, capsys):
    monkeypatch.setattr(suite, "MANY", 8)
    monkeypatch.setattr(suite, "SCORED", 8)
    result = samewise.benchmark(sizes=[16], seconds=0.01, width=4, device="cpu")
    rows = result["rows"][1:]
    assert {(row["task"], row["through"]) for row in rows} == {
        (task, way) for task in suite.Request().tasks for way in ("API", "command")
    }
    assert all(row["gigabytes"] > 0 and (row.get("images_per_second") or row["seconds"]) > 0 for row in rows)
    assert sum("share_of_ceiling" in row for row in rows) == 6
    print_timings(result)
    assert "Of ceiling" in capsys.readouterr().out


def test_a_recipe_that_a_kind_lacks_is_refused_before_any_timing():
    with pytest.raises(SamewiseError, match="flow's recipe"):
        samewise.benchmark(tasks=["generator", "flow"], recipe="paper")


def test_a_convolution_counts_two_operations_a_product_forward_and_twice_that_backward():
    images, kernels = torch.randn(2, 3, 8, 8, requires_grad=True), torch.randn(5, 3, 3, 3, requires_grad=True)
    forward = 2 * (2 * 5 * 6 * 6) * (3 * 3 * 3)
    assert operations_in(lambda: F.conv2d(images, kernels).sum().backward()) == 3 * forward


def test_opening_a_model_imports_neither_the_compiler_nor_the_trainers(request, trained):
    models = map(str, [trained, *(request.path.parent / "stored").glob("*.safetensors")])
    code = "import sys, samewise; list(map(samewise.load, sys.argv[1:])); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code, *models], text=True).split()
    assert "samewise.flow.model" in imported
    assert not {"torch._dynamo", "sympy", "lightning_fabric"} & set(imported)
