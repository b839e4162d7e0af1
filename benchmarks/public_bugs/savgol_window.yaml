title: Smoothing weights that do not add up
source: https://github.com/scipy/scipy/issues/20825
command: python savgol_window.py {window} 4
search: {window: 1..20000}
exclude: window <= 4
patterns: {wrong: MISMATCH}
