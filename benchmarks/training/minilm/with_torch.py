"""The model of `transformers`, with fused attention and fused AdamW, on padded batches."""

import torch
from torch.nn import functional
from transformers import AutoModel

from benchmarks.encoder.model import pad
from benchmarks.training import Prepared
from benchmarks.training.minilm.inputs import LEARNING_RATE, Problem

Batch = tuple[dict[str, torch.Tensor], torch.Tensor]


class Classifier(torch.nn.Module):
    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(
            problem.model, dtype=torch.float32, attn_implementation="sdpa", add_pooling_layer=False
        )
        self.head = torch.nn.Linear(*problem.head["weight"].shape[::-1])
        self.head.load_state_dict({name: torch.tensor(w) for name, w in problem.head.items()})
        self.eval()  # This turns off dropout, and nothing else.

    def forward(self, batch: Batch) -> torch.Tensor:
        padded, labels = batch
        tokens = self.encoder(**padded).last_hidden_state
        sums = (padded["attention_mask"][:, None].float() @ tokens)[:, 0]
        return functional.cross_entropy(self.head(functional.normalize(sums)), labels)


def batches(problem: Problem) -> list[Batch]:
    return [
        ({name: torch.from_numpy(array) for name, array in pad(rows).items()}, torch.tensor(labels))
        for rows, labels in problem.batches
    ]


def prepare(problem: Problem) -> Prepared:
    model = Classifier(problem)
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)

    def step(batch: Batch) -> float:
        loss = model(batch)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.item()

    return Prepared(step, batches(problem))
