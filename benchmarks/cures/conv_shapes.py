"""Convolves inputs of many lengths, for each of which oneDNN keeps a kernel. usage: SHAPES"""

import sys

import torch

layer = torch.nn.Conv1d(64, 64, 5)
with torch.no_grad():
    total = sum(float(layer(torch.ones(2, 64, 400 + extra)).mean()) for extra in range(int(sys.argv[1])))
print("total", total)
