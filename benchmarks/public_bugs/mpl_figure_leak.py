"""Render one pyplot figure per frame and never close any. usage: FRAMES"""

import sys

import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt

for _ in range(int(sys.argv[1])):
    plt.figure(figsize=(20, 20), dpi=100).canvas.draw()
print("rendered")
