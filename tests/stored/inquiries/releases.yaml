command: python3 -c "import tinypack; assert {n} <= tinypack.LIMIT, 'too long'"
pip: "tinypack=={tinypack}"
search:
  tinypack: {pypi: tinypack}
  n: 1..4096
