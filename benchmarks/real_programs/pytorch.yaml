title: "PyTorch: a sequence is longer than the table of positions"
command: python transformer.py {n}
search: {n: 1..4096}
conda: ../../envs/apps.yaml
