"""The domains' flows f_u: component-wise and strictly increasing (Huang et al., 2018).

Each maps (batch, dimension) inputs and (batch,) domains to (batch, dimension).
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.layers.equalised import Linear, perceptron, unit_moment

UNIT_SLOPE = math.log(math.e - 1)  # softplus maps it to 1
LARGEST_SHIFT = 8
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


class SigmoidFlow(nn.Module):
    """A deep sigmoid flow, logit(sum_k w_k sigmoid(a_k x + b_k)), with a > 0 and w on the simplex.

    Each domain's embedding is its a, b and w for every dimension. The shift b is bounded: otherwise it would grow
    as the penalty shrinks the mask, until even the entries that the domains need had closed.
    """

    by_domain = ("embedding",)

    def __init__(self, domains: int, dimensions: int, units: int = 8) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.1 * torch.randn(domains, 3, dimensions, units))
        with torch.no_grad():
            self.embedding[:, 1] += torch.randn(domains, dimensions, 1)  # domains start apart

    def forward(self, x: Tensor, domains: Tensor) -> Tensor:
        slope, shift, weight = self.embedding.index_select(0, domains).unbind(1)
        inner = F.softplus(slope + UNIT_SLOPE) * x[..., None] + LARGEST_SHIFT * shift.tanh()
        # The logit as a difference of logarithms stays exact in the tails. The softmax's normaliser cancels.
        return (weight + F.logsigmoid(inner)).logsumexp(-1) - (weight + F.logsigmoid(-inner)).logsumexp(-1)


def _selu(x: Tensor) -> Tensor:
    """Torch's own goes through expm1, which is ten times as slow on a CPU."""
    positive = x.relu()
    return SELU_SCALE * (positive + SELU_ALPHA * ((x - positive).exp() - 1))


class SeluFlow(nn.Module):
    """The variant behind the paper's figures: two dense blocks, with SELU in place of sigmoid and logit.

    A block is softmax(W) selu(a * softmax(U) x + b). A perceptron on the domain's embedding gives a and b, and
    offsets to the columns of U and W.
    """

    by_domain = ("embedding",)

    def __init__(self, domains: int, dimensions: int, width: int, depth: int, rate: float, units: int = 10) -> None:
        super().__init__()
        shapes = [(1, units), (units, 1)]  # inputs and outputs of each block
        self.inward = nn.ParameterList(1e-3 * torch.randn(units, inputs) for inputs, _ in shapes)
        self.outward = nn.ParameterList(1e-3 * torch.randn(outputs, units) for _, outputs in shapes)
        self.lengths = [length for inputs, _ in shapes for length in (units, units, inputs, units)]
        self.embedding = nn.Parameter(torch.randn(domains, width))
        self.hidden = perceptron(width, width, depth, rate)
        self.head = Linear(width, dimensions * sum(self.lengths), rate=rate)

    def forward(self, x: Tensor, domains: Tensor) -> Tensor:
        table = self.head(self.hidden(unit_moment(self.embedding)))
        parameters = table.view(len(table), x.shape[1], -1).split(self.lengths, -1)

        def mix(matrix: Tensor, offsets: Tensor, x: Tensor) -> Tensor:
            """softmax(matrix + offsets) x, factored so that all dimensions share one matrix product."""
            shared, own = matrix.softmax(-1), (offsets - offsets.detach().amax(-1, keepdim=True)).exp()
            return F.linear(own.index_select(0, domains) * x, shared) / F.linear(own, shared).index_select(0, domains)

        x = x[..., None]
        for block, (inward, outward) in enumerate(zip(self.inward, self.outward, strict=True)):
            slope, shift, inward_offsets, outward_offsets = parameters[4 * block : 4 * block + 4]
            slope, shift = F.softplus(slope + UNIT_SLOPE).index_select(0, domains), shift.index_select(0, domains)
            x = mix(outward, outward_offsets, _selu(slope * mix(inward, inward_offsets, x) + shift))
        return x[..., 0]
