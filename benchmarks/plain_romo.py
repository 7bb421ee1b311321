"""A competent ROMO in plain PyTorch: the baseline for the loops, and the tests' reference."""

import torch
from torch import Tensor, nn

from romo_fast.methods import Ensemble, Settings
from romo_fast.nn import Networks


def torch_ridge(
    queries: Tensor, pool: Tensor, labels: Tensor, ids: Tensor, cholesky: bool
) -> tuple[Tensor, Tensor]:
    """Affine ridge aggregation in float32."""
    rows = torch.nn.functional.embedding(ids, pool)
    centred = rows - queries[:, None]
    matrix = torch.baddbmm(0.1 * torch.eye(ids.shape[1], device=ids.device), centred, centred.mT)
    ones = matrix.new_ones(*ids.shape, 1)
    if cholesky:
        v = torch.cholesky_solve(ones, torch.linalg.cholesky_ex(matrix).L)
    else:
        v = torch.linalg.solve_ex(matrix, ones).result
    weights = (v / v.sum(1, keepdim=True)).mT
    return (weights @ rows)[:, 0], (weights[:, 0] * labels[ids]).sum(1)


def sequential(networks: Networks) -> nn.Sequential:
    """The first member, with the same weights."""
    layers: list[nn.Module] = []
    for weight, bias in zip(networks.weights, networks.biases, strict=True):
        layers += [linear := nn.Linear(*weight.shape[1:], device=weight.device), nn.ReLU()]
        linear.load_state_dict({"weight": weight[0].T, "bias": bias[0, 0]})
    return nn.Sequential(*layers[:-1], nn.Flatten(0))


class PlainRomo:
    """The paper's preset, with its "sum" normalisation."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.settings: Settings = ensemble.settings
        self.f, self.g = sequential(ensemble.method.f), sequential(ensemble.method.g)
        self.pool, self.labels = ensemble.pool, ensemble.labels
        similarity = self.settings.similarity
        self.keys = nn.functional.normalize(self.pool) if similarity == "cosine" else self.pool
        self.offset = -0.5 * self.pool.square().sum(1) * (similarity == "rbf")

    def retrieve(self, x: Tensor) -> Tensor:
        """x_aggr and y_aggr, side by side."""
        ids = torch.addmm(self.offset, x.detach(), self.keys.T).topk(self.settings.k).indices
        rows = nn.functional.embedding(ids, self.pool)
        ridge = self.settings.ridge * torch.eye(self.settings.k, dtype=x.dtype, device=x.device)
        v = torch.linalg.solve_ex(torch.baddbmm(ridge, rows, rows.mT), rows @ x[..., None]).result
        weights = (v / v.sum(1, keepdim=True)).mT
        return torch.cat([weights @ rows, weights @ self.labels[ids, None]], 2)[:, 0]

    def predict(self, x: Tensor) -> Tensor:
        return torch.lerp(
            self.g(torch.cat([x, self.retrieve(x)], 1)), self.f(x), self.settings.beta
        )

    def ascend(self, x: Tensor, free: Tensor, low: Tensor, high: Tensor, steps: int) -> Tensor:
        self.f.requires_grad_(False), self.g.requires_grad_(False)
        stride = self.settings.step * x.shape[1] ** 0.5 * free
        for _ in range(steps):
            x = x.detach().requires_grad_()
            gradient = torch.autograd.grad(self.predict(x).sum(), x)[0]
            x = torch.addcmul(x.detach(), stride, gradient).clamp_(low, high)
        return x

    def fit(self, x: Tensor, y: Tensor) -> None:
        """Eq. 10, with the aggregates found once."""
        settings, mse = self.settings, nn.functional.mse_loss
        joined = torch.cat([x, torch.cat([self.retrieve(block) for block in x.split(256)])], 1)
        parameters = [p.requires_grad_() for p in (*self.f.parameters(), *self.g.parameters())]
        optimizer = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
        dual = torch.tensor(0.1)
        dual_optimizer = torch.optim.Adam([dual], 0.01, fused=True)
        for _ in range(settings.epochs):
            for rows in torch.randperm(len(x)).split(settings.batch):
                f, g = self.f(x[rows]), self.g(joined[rows])
                gap = (f - g).mean() - settings.tau
                loss = mse(torch.lerp(g, f, settings.beta), y[rows]) + settings.alignment * mse(
                    f, g
                )
                optimizer.zero_grad()
                (loss + dual.clone() * gap).backward()
                optimizer.step()
                dual.grad = -gap.detach()
                dual_optimizer.step()
                dual.clamp_(min=0)
