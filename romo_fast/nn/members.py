"""An ensemble of any modules, which takes the place of `Networks`."""

import torch
from torch import Tensor, nn


class Members(nn.ModuleList):
    """Each member maps (batch, inputs) to (batch, outputs), or to (batch,) for one output.

    Maps (members, batch, inputs), or (batch, inputs) for all alike, to (members, batch, outputs).
    """

    def forward(self, x: Tensor) -> Tensor:
        pairs = zip(self, x.expand(len(self), -1, -1), strict=True)
        outputs = torch.stack([member(rows) for member, rows in pairs])
        return outputs[..., None] if outputs.ndim == 2 else outputs
