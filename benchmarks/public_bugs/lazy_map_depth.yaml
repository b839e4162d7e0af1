title: Nested lazy maps exhaust the C stack
source: https://github.com/python/cpython/issues/103503
command: python lazy_map_depth.py {steps}
search: {steps: 1000..1e6}
