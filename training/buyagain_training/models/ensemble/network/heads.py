"""What the network's heads are trained on, and what they tell the next level."""

import torch
from torch import Tensor
from torch.nn import functional

from buyagain_training.models.ensemble.network.layers import HIDDEN, Heads, pool
from buyagain_training.models.ensemble.network.windows import Batch

OUTPUTS = [
    "product",
    "mixture",
    "aisle",
    "department",
    "mixture_none",
    "size",
    "size_mean",
    "size_spread",
    *(f"hidden_{number}" for number in range(HIDDEN)),
]
_SIDE_WEIGHT = 0.2  # of each loss but the product's


def _ancestors(batch: Batch, device: torch.device) -> list[Tensor]:
    """For each product row: its aisle's, its department's and its order's."""
    aisles = batch.levels[0].parents
    departments = batch.levels[1].parents[aisles]
    return [torch.as_tensor(one, device=device) for one in (aisles, departments, batch.levels[2].parents[departments])]


def _log_likelihood(heads: Heads, bought: Tensor, orders: Tensor) -> Tensor:
    """Of each whole order, under the Bernoulli mixture."""
    each = heads.components * bought[:, None] - functional.softplus(heads.components)
    return (pool(each, orders, len(heads.kinds)) + heads.kinds).logsumexp(1)


def loss(heads: Heads, batch: Batch, bought: Tensor) -> Tensor:
    """Summed over the batch."""
    aisles, departments, orders = _ancestors(batch, bought.device)

    def log_loss(log_odds: Tensor, happened: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(log_odds, happened, reduction="sum")

    size = pool(bought, orders, len(heads.size)).log1p()
    weights, means, spreads = heads.sizes.unbind(1)
    sides = [
        log_loss(heads.aisle, pool(bought, aisles, len(heads.aisle)).clamp(max=1)) / 2,
        log_loss(heads.department, pool(bought, departments, len(heads.department)).clamp(max=1)) / 2,
        -_log_likelihood(heads, bought, orders).sum(),
        (heads.size - size).square().sum(),
        -(weights - spreads - ((size[:, None] - means) / spreads.exp()).square() / 2).logsumexp(1).sum(),
    ]
    return log_loss(heads.product, bought) + _SIDE_WEIGHT * torch.stack(sides).sum()


def outputs(heads: Heads, batch: Batch) -> Tensor:
    """[product row, output]"""
    aisles, departments, orders = _ancestors(batch, heads.product.device)
    mixture = (heads.components.sigmoid() * heads.kinds.exp()[orders]).sum(1).logit(1e-6)
    none = _log_likelihood(heads, torch.zeros_like(heads.product), orders).exp().logit(1e-6)
    weights, means, spreads = heads.sizes.unbind(1)
    mean = (weights.exp() * means).sum(1)
    spread = (weights.exp() * ((2 * spreads).exp() + (means - mean[:, None]).square())).sum(1).sqrt()
    by_order = torch.stack([none, heads.size, mean, spread], 1)[orders]
    by_product = torch.stack([heads.product, mixture, heads.aisle[aisles], heads.department[departments]], 1)
    return torch.cat([by_product, by_order, heads.hidden], 1)
