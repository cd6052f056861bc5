"""One network with several heads.

Each product's sequence passes dilated causal convolutions and a recurrent layer. The states are pooled upwards, through
one for each aisle, department and customer, and each level's state then flows back down to the heads.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from buyagain.engine.reorder.columns import Feature
from buyagain_training.models.ensemble.network.windows import ORDER_INPUTS, PRODUCT_INPUTS, Batch, Level

WIDTH, HIDDEN, COMPONENTS = 48, 16, 3
_GROUP_WIDTH, _CONVOLVED, _DILATIONS, _OWN_VECTOR = 24, 16, (1, 2, 4), 12
_WEIGHT = PRODUCT_INPUTS.tolist().index(Feature.rate_15_orders)
_WEEKDAY, _HOUR = (ORDER_INPUTS.tolist().index(column) for column in (Feature.weekday, Feature.hour))


class Heads(NamedTuple):
    """Log-odds, unless it says otherwise."""

    product: Tensor
    components: Tensor  # [row, component]: the product in each kind of order
    hidden: Tensor  # the last layer's state
    aisle: Tensor  # that any of the aisle's candidates is bought
    department: Tensor
    kinds: Tensor  # [order, component]: the log of each kind's chance
    size: Tensor  # log(1 + reorders)
    sizes: Tensor  # [order, 3, component]: a Gaussian mixture over the same: log weights, means and log spreads


def pool(values: Tensor, parents: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, parents, values)


class _Scale(nn.Module):
    """Logarithms, standardised."""

    unit: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        for name in ("unit", "mean", "spread"):
            self.register_buffer(name, torch.ones(width))

    def fit(self, x: Tensor) -> None:
        self.unit = x.clamp(min=0).mean(dim=0) / 5 + 1e-3
        logs = (x.clamp(min=0) + self.unit).log()
        self.mean, self.spread = logs.mean(dim=0), logs.std(dim=0, correction=0) + 0.1

    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(min=0).add_(self.unit).log_().sub_(self.mean).div_(self.spread).clamp_(-6, 6)


class _Recurrent(nn.Module):
    """A GRU whose gates read only its input, so that a step is one operation. An LSTM trains half as fast."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gate, self.news = nn.Linear(inputs, width), nn.Linear(inputs, width)
        self.gate.bias.data = torch.linspace(-3, 1, width)  # from long memories to short

    def forward(self, x: Tensor, level: Level) -> Tensor:
        count, longest = len(level.lengths), int(level.lengths.max())
        cells = torch.as_tensor(level.steps * count + level.sequences, device=x.device)
        padded = pool(x, cells, longest * count).view(longest, count, -1)
        states = [x.new_zeros(count, self.news.out_features)]
        for news, gate in zip(self.news(padded), self.gate(padded).sigmoid(), strict=True):
            states.append(states[-1].lerp(news, gate))
        return torch.cat(states[1:]).index_select(0, cells)


class _Convolutions(nn.Module):
    """Each layer joins a step to the one so many steps before it, if its sequence had begun by then."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Linear(WIDTH, _CONVOLVED)
        self.layers = nn.ModuleList(nn.Linear(2 * _CONVOLVED, _CONVOLVED) for _ in _DILATIONS)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        steps = torch.as_tensor(level.steps, device=x.device)[:, None]
        state: Tensor = self.narrow(x)
        for dilation, layer in zip(_DILATIONS, self.layers, strict=True):
            state = state + layer(torch.cat([state, state.roll(dilation, 0) * (steps >= dilation)], 1)).relu_()
        return state


class _Group(nn.Module):
    """A level above the products."""

    def __init__(self, below: int, inputs: int, width: int) -> None:
        super().__init__()
        self.up, self.recurrent = nn.Linear(below + 1 + inputs, width), _Recurrent(width, width)

    def forward(self, below: Tensor, weights: Tensor, parents: Tensor, level: Level, inputs: Tensor) -> Tensor:
        total = pool(weights, parents, len(level.steps))
        pooled = pool(below * weights, parents, len(total)) / (total + 0.3)
        x = self.up(torch.cat([pooled, total.log1p(), inputs], 1)).relu_()
        state: Tensor = x + self.recurrent(x, level)
        return state


class Network(nn.Module):
    facts: Tensor
    codes: Tensor

    def __init__(self, facts: Tensor, codes: Tensor) -> None:
        """By product row: fixed vectors, and the codes of the product, its aisle and its department."""
        super().__init__()
        self.register_buffer("facts", facts)
        self.register_buffer("codes", codes)
        self.scale_products, self.scale_orders = _Scale(len(PRODUCT_INPUTS)), _Scale(len(ORDER_INPUTS))
        self.vectors = nn.ModuleList(nn.Embedding(int(count) + 1, _OWN_VECTOR) for count in codes.amax(dim=0))
        for vectors in self.vectors.parameters():
            nn.init.normal_(vectors, std=0.02)
        self.describe = nn.Linear(facts.shape[1] + 3 * _OWN_VECTOR, WIDTH)
        self.read = nn.Linear(len(PRODUCT_INPUTS), WIDTH)
        self.convolutions, self.recurrent = _Convolutions(), _Recurrent(_CONVOLVED, WIDTH // 2)
        self.join = nn.Linear(WIDTH + _CONVOLVED + WIDTH // 2, WIDTH)
        self.groups = nn.ModuleList(
            [
                _Group(WIDTH, 0, _GROUP_WIDTH),
                _Group(_GROUP_WIDTH, 0, _GROUP_WIDTH),
                _Group(_GROUP_WIDTH, len(ORDER_INPUTS) + 7 + 24, 2 * WIDTH),
            ]
        )
        self.downs = nn.ModuleList(nn.Linear(width, WIDTH) for width in (_GROUP_WIDTH, _GROUP_WIDTH, 2 * WIDTH))
        self.mix, self.last = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, HIDDEN)
        self.product_heads = nn.Linear(HIDDEN, 1 + COMPONENTS)
        self.group_heads = nn.ModuleList(nn.Linear(WIDTH, 1) for _ in range(2))
        self.order_heads = nn.Linear(2 * WIDTH, 1 + 4 * COMPONENTS)

    def forward(self, batch: Batch) -> Heads:
        def tensor(array: object) -> Tensor:
            return torch.as_tensor(array, device=self.facts.device)

        products, inputs, orders = tensor(batch.products), tensor(batch.product_inputs), tensor(batch.order_inputs)
        products = products * (products < len(self.facts))  # one that is newer gets the defaults
        own = [vectors(codes) for vectors, codes in zip(self.vectors, self.codes[products].T, strict=True)]
        described = self.describe(torch.cat([self.facts[products], *own], 1))
        bottom, parents = batch.levels[0], [tensor(level.parents) for level in batch.levels]
        x = (self.read(self.scale_products(inputs)) + described.index_select(0, tensor(bottom.sequences))).relu_()
        convolved = self.convolutions(x, bottom)
        states = [self.join(torch.cat([x, convolved, self.recurrent(convolved, bottom)], 1)).relu_()]

        clock = [functional.one_hot(orders[:, at].long(), size) for at, size in ((_WEEKDAY, 7), (_HOUR, 24))]
        weights = inputs[:, _WEIGHT, None].sqrt()
        for group, level, up in zip(self.groups, batch.levels[1:], parents, strict=False):
            top = level is batch.levels[-1]
            extra = torch.cat([self.scale_orders(orders), *clock], 1) if top else x.new_zeros(len(level.steps), 0)
            states.append(group(states[-1], weights, up, level, extra))
            weights = pool(weights, up, len(level.steps))

        department = self.downs[1](states[2]) + self.downs[2](states[3]).index_select(0, parents[2])
        aisle = self.downs[0](states[1]) + department.index_select(0, parents[1])
        hidden = self.last((self.mix(states[0]) + aisle.index_select(0, parents[0])).relu_())
        by_product, by_order = self.product_heads(functional.silu(hidden)) - 2, self.order_heads(states[3])
        kinds, weights, means, spreads = by_order[:, 1:].split(COMPONENTS, 1)
        return Heads(
            product=by_product[:, 0],
            components=by_product[:, 1:] + torch.linspace(-1, 1, COMPONENTS, device=x.device),
            hidden=hidden,
            aisle=self.group_heads[0](aisle.relu())[:, 0],
            department=self.group_heads[1](department.relu())[:, 0],
            kinds=kinds.log_softmax(1),
            size=by_order[:, 0],
            sizes=torch.stack([weights.log_softmax(1), means, (functional.softplus(spreads) + 0.2).log()], 1),
        )
