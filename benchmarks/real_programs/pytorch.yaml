title: "PyTorch: a sequence is longer than the table of positions"
command: python transformer.py {n}
search: {n: {min: 1, max: 4096}}
conda: ../../envs/apps.yaml
