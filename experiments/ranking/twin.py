"""The winners' networks in plain PyTorch, to check exactness and speed. Tensors are (configs, nodes, channels).

Parameters have the names of tpuml's, so that one set of weights loads into both.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tpuml.core.store import model_file


class Inputs(NamedTuple):
    scaled: Tensor
    layout: Tensor
    opcode: Tensor
    edges: Tensor
    configurable: Tensor


def norm(x: Tensor) -> Tensor:
    return functional.instance_norm(x.transpose(1, 2)).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self, inner: int, cross: bool) -> None:
        super().__init__()
        self.squeeze = nn.Linear(inner, inner // 8)
        self.expand = nn.Linear(inner // 8, inner)
        self.temperature = nn.Parameter(torch.tensor(0.5)) if cross else None

    def forward(self, x: Tensor) -> Tensor:
        x = x * torch.sigmoid(self.expand(torch.relu(self.squeeze(x))))
        return x if self.temperature is None else torch.cat([x, x * torch.softmax(x / self.temperature, 0)], -1)


class Stem(nn.Module):
    def __init__(self, inputs: int, inner: int, cross: bool) -> None:
        super().__init__()
        self.dense = nn.Linear(inputs, inner)
        self.attention = Attention(inner, cross)

    def forward(self, x: Tensor) -> Tensor:
        return functional.gelu(self.attention(norm(self.dense(x))))


class Block(nn.Module):
    def __init__(self, width: int, inner: int, cross: bool, dropout: float) -> None:
        super().__init__()
        self.own = nn.Linear(width, inner)
        self.consumers = nn.Linear(width, inner, bias=False)
        self.attention = Attention(inner, cross)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        normal = norm(x)
        senders, receivers = edges.T
        count = torch.bincount(receivers, minlength=x.shape[1]).clamp(min=1)
        heard = torch.zeros_like(normal).index_add(1, receivers, normal[:, senders]) / count[:, None]
        return self.dropout(functional.gelu(x + self.attention(self.consumers(heard) + self.own(normal))))


class Encoder(nn.Module):
    def __init__(self, inputs: int, width: int, cross: bool, dropout: float) -> None:
        super().__init__()
        inner = width // 2 if cross else width
        self.axes = nn.Embedding(8, 4)
        self.opcodes = nn.Embedding(121, 16)
        self.stem_0 = Stem(inputs, inner, cross)
        self.stem_1 = Stem(width, inner, cross)
        self.block_0, self.block_1 = (Block(width, inner, cross, dropout) for _ in range(2))

    def forward(self, graph: Inputs, values: Tensor) -> Tensor:
        parts = graph.scaled, self.axes(values + 2).flatten(2), self.axes(graph.layout + 2).flatten(1)
        x = torch.cat([part.expand(len(values), -1, -1) for part in (*parts, self.opcodes(graph.opcode))], -1)
        return self.block_1(self.block_0(self.stem_1(self.stem_0(x)), graph.edges), graph.edges)


class Layout(nn.Module):
    def __init__(self, cross: bool, width: int = 256, dropout: float = 0.2) -> None:
        super().__init__()
        self.encoder = Encoder(246, width, cross, dropout)
        self.head = nn.Linear(width, 1)

    def forward(self, graph: Inputs, configs: Tensor) -> Tensor:
        values = torch.full((len(configs), len(graph.opcode), 18), -2)
        values[:, graph.configurable] = configs.long()
        return self.head(self.encoder(graph, values).mean(1))[:, 0]


class Tile(nn.Module):
    def __init__(self, width: int = 256, dropout: float = 0.2) -> None:
        super().__init__()
        self.encoder = Encoder(174, width, True, dropout)
        self.dropout = nn.Dropout(dropout)
        self.config_0 = nn.Linear(24, width)
        self.config_1 = nn.Linear(width, width)
        self.fused_0 = nn.Linear(3 * width, width)
        self.fused_1 = nn.Linear(width, width)
        self.head = nn.Linear(width, 1)

    def forward(self, graph: Inputs, configs: Tensor) -> Tensor:
        nodes = self.encoder(graph, torch.zeros((1, len(graph.opcode), 0), dtype=torch.long))
        x = self.config_1(functional.gelu(self.dropout(self.config_0(configs))))
        x = torch.cat([x, *(pooled.expand(len(x), -1) for pooled in (nodes.amax(1), nodes.mean(1)))], -1)
        for layer in (self.fused_0, self.fused_1):
            x = functional.gelu(self.dropout(layer(x)))
        return self.head(x)[:, 0]


def hinge(scores: Tensor, runtime: Tensor) -> Tensor:
    return (torch.relu(1 - (scores[:, None] - scores)) * (runtime[:, None] > runtime)).mean()


def as_state(weights: dict[str, Any]) -> dict[str, Tensor]:
    """tpuml's weights, or their gradients, under PyTorch's names."""
    state = {}
    for path, array in model_file.flatten(weights).items():
        name = path.replace("/", ".").replace("kernel", "weight").replace("embedding", "weight")
        state[name] = torch.tensor(np.array(array.T if path.endswith("kernel") else array))
    return state
