"""Trains a small transformer on sequences of a given length."""

import sys

import torch

torch.set_num_threads(1)
length = int(sys.argv[1])
positions = torch.nn.Parameter(torch.zeros(600, 32))
layer = torch.nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
optimiser = torch.optim.SGD([positions, *layer.parameters()], lr=0.01)
for step in range(600):
    loss = layer(torch.randn(2, length, 32) + positions[:length]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 50 == 0:
        print("step", step, loss.item(), flush=True)
