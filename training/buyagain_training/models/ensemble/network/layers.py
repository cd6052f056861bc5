"""A hierarchical sequence network with several heads.

Each product's sequence passes through dilated causal convolutions and a recurrent layer. The states are then pooled
upwards, through recurrent layers for the aisle, the department and the order. Each level's state flows back down to
the heads.

The modules' attribute names are the keys of a stored network, so they cannot be changed.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from buyagain.engine.reorder.columns import Feature
from buyagain_training.models.ensemble.network.sequences import ORDER_INPUTS, PRODUCT_INPUTS, Level, SequenceBatch

WIDTH = 48
HIDDEN = 16  # The width of the last layer.
COMPONENTS = 3  # The number of components in each mixture.
_GROUP_WIDTH = 24
_CONVOLUTION_WIDTH = 16
_EMBEDDING_WIDTH = 12
_DILATIONS = (1, 2, 4)
_RATE_COLUMN = PRODUCT_INPUTS.tolist().index(Feature.rate_15_orders)
_WEEKDAY_COLUMN = ORDER_INPUTS.tolist().index(Feature.weekday)
_HOUR_COLUMN = ORDER_INPUTS.tolist().index(Feature.hour)


class Heads(NamedTuple):
    # These have a row for each product-level row.
    product: Tensor  # The log-odds that the product is bought.
    components: Tensor  # The same, under each component of a Bernoulli mixture over whole orders.
    hidden: Tensor  # The last layer's state.
    # These are the log-odds that any candidate of the aisle, or of the department, is bought.
    aisle: Tensor
    department: Tensor
    # These have a row for each order.
    component_log_weights: Tensor  # The Bernoulli mixture's weights.
    size: Tensor  # An estimate of log(1 + reorders).
    size_mixture: Tensor  # A Gaussian mixture over the same: log weights, means and log deviations, along axis 1.


def sum_by_parent(values: Tensor, parents: Tensor, parent_count: int) -> Tensor:
    return values.new_zeros(parent_count, *values.shape[1:]).index_add_(0, parents, values)


class _LogScaler(nn.Module):
    """Standardises log(x + unit) in each column, and clips outliers."""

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
        self.mean = logs.mean(dim=0)
        self.spread = logs.std(dim=0, correction=0) + 0.1

    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(min=0).add_(self.unit).log_().sub_(self.mean).div_(self.spread).clamp_(-6, 6)


class _Recurrent(nn.Module):
    """A GRU whose gates read only its input, so that a step is one operation. An LSTM trains half as fast."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(inputs, width)
        self.news = nn.Linear(inputs, width)  # This gives the GRU's candidate state.
        self.gate.bias.data = torch.linspace(-3, 1, width)  # The units start with memories from long to short.

    def forward(self, x: Tensor, level: Level) -> Tensor:
        sequence_count, max_length = len(level.lengths), int(level.lengths.max())
        # The rows are scattered into a padded grid of steps by sequences, and gathered from it again at the end.
        cells = torch.as_tensor(level.steps * sequence_count + level.sequences, device=x.device)
        padded = sum_by_parent(x, cells, max_length * sequence_count).view(max_length, sequence_count, -1)
        states = [x.new_zeros(sequence_count, self.news.out_features)]
        for candidate_state, gate in zip(self.news(padded), self.gate(padded).sigmoid(), strict=True):
            states.append(states[-1].lerp(candidate_state, gate))
        return torch.cat(states[1:]).index_select(0, cells)


class _Convolutions(nn.Module):
    """Dilated causal convolutions with a kernel of two steps, and residual connections."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Linear(WIDTH, _CONVOLUTION_WIDTH)
        self.layers = nn.ModuleList(nn.Linear(2 * _CONVOLUTION_WIDTH, _CONVOLUTION_WIDTH) for _ in _DILATIONS)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        steps = torch.as_tensor(level.steps, device=x.device)[:, None]
        state: Tensor = self.narrow(x)
        for dilation, layer in zip(_DILATIONS, self.layers, strict=True):
            # The sequences lie end to end, so the mask keeps a row from reading the sequence before its own.
            state = state + layer(torch.cat([state, state.roll(dilation, 0) * (steps >= dilation)], 1)).relu_()
        return state


class _GroupLayer(nn.Module):
    """A level above the products. It takes a weighted mean of its children's states through a recurrent layer."""

    def __init__(self, child_width: int, extra_inputs: int, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(child_width + 1 + extra_inputs, width)
        self.recurrent = _Recurrent(width, width)

    def forward(self, children: Tensor, weights: Tensor, parents: Tensor, level: Level, extra_inputs: Tensor) -> Tensor:
        total_weights = sum_by_parent(weights, parents, len(level.steps))
        pooled = sum_by_parent(children * weights, parents, len(total_weights)) / (total_weights + 0.3)
        x = self.up(torch.cat([pooled, total_weights.log1p(), extra_inputs], 1)).relu_()
        state: Tensor = x + self.recurrent(x, level)
        return state


class Network(nn.Module):
    # Both have a row for each row of the product tables.
    facts: Tensor  # The product's pretrained vectors, which stay fixed.
    codes: Tensor  # The indices of the learned embeddings of the product, its aisle and its department.

    def __init__(self, facts: Tensor, codes: Tensor) -> None:
        super().__init__()
        self.register_buffer("facts", facts)
        self.register_buffer("codes", codes)
        self.scale_products = _LogScaler(len(PRODUCT_INPUTS))
        self.scale_orders = _LogScaler(len(ORDER_INPUTS))

        # `vectors` holds the embeddings. `describe` projects all of a product's vectors, and `read` a step's features.
        self.vectors = nn.ModuleList(nn.Embedding(int(top) + 1, _EMBEDDING_WIDTH) for top in codes.amax(dim=0))
        for embedding in self.vectors.parameters():
            nn.init.normal_(embedding, std=0.02)
        self.describe = nn.Linear(facts.shape[1] + 3 * _EMBEDDING_WIDTH, WIDTH)
        self.read = nn.Linear(len(PRODUCT_INPUTS), WIDTH)

        self.convolutions = _Convolutions()
        self.recurrent = _Recurrent(_CONVOLUTION_WIDTH, WIDTH // 2)
        self.join = nn.Linear(WIDTH + _CONVOLUTION_WIDTH + WIDTH // 2, WIDTH)

        # `groups` go up through the aisles, departments and orders, and `downs` bring each one's state back down.
        self.groups = nn.ModuleList(
            [
                _GroupLayer(WIDTH, 0, _GROUP_WIDTH),
                _GroupLayer(_GROUP_WIDTH, 0, _GROUP_WIDTH),
                _GroupLayer(_GROUP_WIDTH, len(ORDER_INPUTS) + 7 + 24, 2 * WIDTH),
            ]
        )
        self.downs = nn.ModuleList(nn.Linear(width, WIDTH) for width in (_GROUP_WIDTH, _GROUP_WIDTH, 2 * WIDTH))
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.last = nn.Linear(WIDTH, HIDDEN)

        self.product_heads = nn.Linear(HIDDEN, 1 + COMPONENTS)
        self.group_heads = nn.ModuleList(nn.Linear(WIDTH, 1) for _ in range(2))
        self.order_heads = nn.Linear(2 * WIDTH, 1 + 4 * COMPONENTS)

    def forward(self, batch: SequenceBatch) -> Heads:
        product_inputs = self._tensor(batch.product_inputs)
        parents = [self._tensor(level.parents) for level in batch.levels]
        product_states = self._encode_products(batch, product_inputs)
        aisle_states, department_states, order_states = self._pool_upwards(
            batch, product_inputs, product_states, parents
        )

        # On the way down, each level adds its parent's context to its own state.
        department = self.downs[1](department_states) + self.downs[2](order_states).index_select(0, parents[2])
        aisle = self.downs[0](aisle_states) + department.index_select(0, parents[1])
        hidden = self.last((self.mix(product_states) + aisle.index_select(0, parents[0])).relu_())

        # The offsets start the products near their low base rate, and the mixture's components apart from each other.
        by_product = self.product_heads(functional.silu(hidden)) - 2
        component_offsets = torch.linspace(-1, 1, COMPONENTS, device=hidden.device)
        by_order = self.order_heads(order_states)
        component_logits, size_logits, size_means, raw_stds = by_order[:, 1:].split(COMPONENTS, 1)
        return Heads(
            product=by_product[:, 0],
            components=by_product[:, 1:] + component_offsets,
            hidden=hidden,
            aisle=self.group_heads[0](aisle.relu())[:, 0],
            department=self.group_heads[1](department.relu())[:, 0],
            component_log_weights=component_logits.log_softmax(1),
            size=by_order[:, 0],
            size_mixture=torch.stack(
                [size_logits.log_softmax(1), size_means, (functional.softplus(raw_stds) + 0.2).log()], 1
            ),
        )

    def _encode_products(self, batch: SequenceBatch, product_inputs: Tensor) -> Tensor:
        level, products = batch.levels[0], self._tensor(batch.products)
        products = products * (products < len(self.facts))  # A product that is newer than the network gets row 0.
        embeddings = [embed(codes) for embed, codes in zip(self.vectors, self.codes[products].T, strict=True)]
        descriptions = self.describe(torch.cat([self.facts[products], *embeddings], 1))
        sequences = self._tensor(level.sequences)
        x = (self.read(self.scale_products(product_inputs)) + descriptions.index_select(0, sequences)).relu_()
        convolved = self.convolutions(x, level)
        states: Tensor = self.join(torch.cat([x, convolved, self.recurrent(convolved, level)], 1)).relu_()
        return states

    def _pool_upwards(
        self, batch: SequenceBatch, product_inputs: Tensor, product_states: Tensor, parents: list[Tensor]
    ) -> list[Tensor]:
        """Returns the states of the aisles, departments and orders. A product weighs more if it is bought more."""
        order_inputs = self._tensor(batch.order_inputs)
        weekdays = functional.one_hot(order_inputs[:, _WEEKDAY_COLUMN].long(), 7)
        hours = functional.one_hot(order_inputs[:, _HOUR_COLUMN].long(), 24)
        states = [product_states]
        weights = product_inputs[:, _RATE_COLUMN, None].sqrt()
        for layer, level, child_parents in zip(self.groups, batch.levels[1:], parents[:-1], strict=True):
            if level is batch.levels[-1]:
                extra_inputs = torch.cat([self.scale_orders(order_inputs), weekdays, hours], 1)
            else:
                extra_inputs = product_states.new_zeros(len(level.steps), 0)
            states.append(layer(states[-1], weights, child_parents, level, extra_inputs))
            weights = sum_by_parent(weights, child_parents, len(level.steps))
        return states[1:]

    def _tensor(self, array: object) -> Tensor:
        return torch.as_tensor(array, device=self.facts.device)
