"""Batches of nearly equal length, padded on the right so that every token keeps its position."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from rewardline_server.models.batcher import Encoded


def default_budget(device: torch.device) -> int:
    """A CPU is fastest on passes that stay in its cache; a GPU needs large ones."""
    return 1024 if device.type == "cpu" else 16_384


@dataclass
class PaddedEngine:
    forward: Callable[..., torch.Tensor]
    """Maps [batch, tokens] inputs and `attention_mask` to one output for each row."""
    device: torch.device
    budget: int
    pad_id: int = 0
    max_padding: float = 0.05

    def pick(self, waiting: Sequence[Encoded]) -> list[int]:
        lengths = list(map(len, waiting))
        picked, tokens, width = [0], lengths[0], lengths[0]
        for at in sorted(range(1, len(waiting)), key=lambda at: abs(lengths[at] - lengths[0])):
            tokens, width = tokens + lengths[at], max(width, lengths[at])
            cells = width * (len(picked) + 1)
            if cells > self.budget or cells - tokens > self.max_padding * cells:
                break
            picked.append(at)
        return picked

    @torch.inference_mode()
    def run(self, batch: Sequence[Encoded]) -> list[Any]:
        width = max(map(len, batch))
        rows = [{"attention_mask": [1] * len(each), **each.fields} for each in batch]
        inputs = {}
        for name in rows[0]:
            padding = self.pad_id if name == "input_ids" else 0
            padded = [[*row[name], *[padding] * (width - len(row[name]))] for row in rows]
            inputs[name] = torch.tensor(padded, device=self.device)
        outputs = self.forward(**inputs)
        if len(outputs) != len(batch):
            raise ValueError(f"the model gave {len(outputs)} outputs for {len(batch)} inputs")
        return list(outputs.float().tolist())
