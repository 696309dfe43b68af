"""Trains nano on the bytes of a file: python train.py FILE [STEPS]"""

import sys

import numpy as np

import ncc

text, steps = np.fromfile(sys.argv[1], np.uint8), int(sys.argv[2]) if sys.argv[2:] else 300
model = ncc.compile("nano", batch_size=32, total_steps=steps)
model.init(seed=0)
for step in range(steps):
    rows = text[np.random.randint(len(text) - 64, size=(32, 1)) + np.arange(65)]
    print(step, model.train_step(tokens=rows[:, :-1], targets=rows[:, 1:])["loss"])
model.save("trained")
