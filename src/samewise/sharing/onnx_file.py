"""Writing a model as ONNX, once onnxruntime has given what PyTorch gives."""

import json
import logging
import warnings
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from samewise.errors import SamewiseError, require_extra
from samewise.flow.model import Flow
from samewise.generator.model import Generator
from samewise.progress import say
from samewise.sharing.graphs import Graph, graph_of
from samewise.translator.model import Translator

OPSET = 20
TOLERANCE = 5e-4  # of the data's range: an eighth of a level of 8 bits
TRACED_BATCH, CHECKED_BATCHES = 2, (1, 3)


@torch.no_grad()
def to_onnx(model: Generator | Translator | Flow) -> bytes:
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    graph, rng = graph_of(model).eval(), torch.Generator().manual_seed(0)
    inputs = graph.example(TRACED_BATCH, rng)
    graph(**inputs)  # which fills the layers' caches with real tensors, where tracing would leave fake ones
    say("Exporting to ONNX")
    for name in "torch.onnx", "onnxscript":
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["output"],
            opset_version=OPSET,
            dynamic_shapes=[{0: "batch"} for _ in inputs],
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():  # these hold stack traces, with the paths of this machine
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    program.model.metadata_props["samewise"] = json.dumps(asdict(model.description))
    content = program.model_proto.SerializeToString()
    _check(content, graph, rng)
    return content


def _check(content: bytes, graph: Graph[Any], rng: torch.Generator) -> None:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session, errors = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]), []
    for batch in CHECKED_BATCHES:
        inputs = graph.example(batch, rng)
        (output,) = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
        errors.append(np.abs(output - graph(**inputs).numpy()).max() / (2 * graph.pixels.half_range))
    if not (error := np.max(errors)) <= TOLERANCE:
        raise SamewiseError(
            f"onnxruntime differs from PyTorch by {error:.2g} of the range, so nothing was written; "
            "use the model from Python."
        )
    say(f"onnxruntime agrees with PyTorch to {error:.1e} of the range.")
