"""Trains for two epochs, and resumes from its checkpoint. A last batch of one sample breaks BatchNorm."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

samples, checkpoint = int(sys.argv[1]), Path("checkpoints/last.pt")
dist.init_process_group("gloo")
layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
model, first = torch.nn.parallel.DistributedDataParallel(layers), 0
if checkpoint.exists():
    state = torch.load(checkpoint)
    model.load_state_dict(state["model"])
    first = state["epoch"] + 1
dist.barrier()
for epoch in range(first, 2):
    for batch in torch.rand(samples, 4).split(8):
        model(batch).sum().backward()
    if dist.get_rank() == 0:
        checkpoint.parent.mkdir(exist_ok=True)
        torch.save({"model": model.state_dict(), "epoch": epoch}, checkpoint.with_suffix(".tmp"))
        checkpoint.with_suffix(".tmp").replace(checkpoint)
dist.destroy_process_group()
