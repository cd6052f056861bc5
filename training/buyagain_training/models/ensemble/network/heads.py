"""The network's training loss, and the outputs that it gives to a meta-model."""

import torch
from torch import Tensor
from torch.nn import functional

from buyagain_training.models.ensemble.network.layers import HIDDEN, Heads, sum_by_parent
from buyagain_training.models.ensemble.network.sequences import SequenceBatch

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
_AUXILIARY_WEIGHT = 0.2  # This weights every loss but the product head's.


def loss(heads: Heads, batch: SequenceBatch, bought: Tensor) -> Tensor:
    """Returns the loss of all the heads, summed over the batch."""
    aisles, departments, orders = _ancestors(batch, bought.device)
    aisle_bought = sum_by_parent(bought, aisles, len(heads.aisle)).clamp(max=1)
    department_bought = sum_by_parent(bought, departments, len(heads.department)).clamp(max=1)
    log_reorders = sum_by_parent(bought, orders, len(heads.size)).log1p()
    auxiliary_losses = [
        _log_loss(heads.aisle, aisle_bought) / 2,
        _log_loss(heads.department, department_bought) / 2,
        -_order_log_likelihoods(heads, bought, orders).sum(),
        (heads.size - log_reorders).square().sum(),
        -_size_log_likelihoods(heads, log_reorders).sum(),
    ]
    return _log_loss(heads.product, bought) + _AUXILIARY_WEIGHT * torch.stack(auxiliary_losses).sum()


def outputs(heads: Heads, batch: SequenceBatch) -> Tensor:
    """Returns a row for each product-level row of the batch, with a column for each of `OUTPUTS`."""
    aisles, departments, orders = _ancestors(batch, heads.product.device)
    mixture = (heads.components.sigmoid() * heads.component_log_weights.exp()[orders]).sum(1).logit(1e-6)
    nothing_bought = torch.zeros_like(heads.product)
    mixture_none = _order_log_likelihoods(heads, nothing_bought, orders).exp().logit(1e-6)

    log_weights, means, log_stds = heads.size_mixture.unbind(1)
    size_mean = (log_weights.exp() * means).sum(1)
    size_variance = (log_weights.exp() * ((2 * log_stds).exp() + (means - size_mean[:, None]).square())).sum(1)

    by_order = torch.stack([mixture_none, heads.size, size_mean, size_variance.sqrt()], 1)[orders]
    by_product = torch.stack([heads.product, mixture, heads.aisle[aisles], heads.department[departments]], 1)
    return torch.cat([by_product, by_order, heads.hidden], 1)


def _ancestors(batch: SequenceBatch, device: torch.device) -> list[Tensor]:
    """Returns, for each product-level row, the rows of its aisle, its department and its order."""
    aisles = batch.levels[0].parents
    departments = batch.levels[1].parents[aisles]
    orders = batch.levels[2].parents[departments]
    return [torch.as_tensor(rows, device=device) for rows in (aisles, departments, orders)]


def _log_loss(log_odds: Tensor, labels: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(log_odds, labels, reduction="sum")


def _order_log_likelihoods(heads: Heads, bought: Tensor, orders: Tensor) -> Tensor:
    """Returns the log-likelihood of each whole order under the Bernoulli mixture."""
    by_product = heads.components * bought[:, None] - functional.softplus(heads.components)
    by_component = sum_by_parent(by_product, orders, len(heads.component_log_weights))
    return (by_component + heads.component_log_weights).logsumexp(1)


def _size_log_likelihoods(heads: Heads, log_reorders: Tensor) -> Tensor:
    """Returns the log-likelihood of each order's size under the Gaussian mixture, less a constant."""
    log_weights, means, log_stds = heads.size_mixture.unbind(1)
    return (log_weights - log_stds - ((log_reorders[:, None] - means) / log_stds.exp()).square() / 2).logsumexp(1)
