title: PyTorch's memory grows with each new shape of a convolution
source: https://github.com/pytorch/pytorch/issues/98688
command: python conv_shapes.py {shapes}
matrix: {shapes: [600]}
conda: ../../envs/apps.yaml
limits: {time: 90s, memory: 400MiB}
patterns: {pass: ^total}
