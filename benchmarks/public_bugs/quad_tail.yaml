title: An integral that loses a narrow tail
source: https://github.com/scipy/scipy/issues/15990
command: python quad_tail.py {start}
search: {start: 0.0..0.002}
patterns: {wrong: MISMATCH}
