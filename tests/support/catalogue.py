"""A drawn data set with enough classes to train on. It tests plumbing, never accuracy."""

import numpy as np

from support.drawing import save_classes

SPLITS = {"train": range(8), "val": range(8, 12), "test": range(12, 18)}
SMALL_TASKS = {"ways": 2, "shots": 2, "queries": 3}


def patterned(number, count=6, side=16):
    """Noisy copies of a pattern of four coloured squares."""
    random = np.random.default_rng(number)
    pattern = random.uniform(60, 200, (2, 2, 3)).repeat(side // 2, 0).repeat(side // 2, 1)
    light = random.normal(0, 25, (count, 1, 1, 3)) + random.normal(0, 20, (count, side, side, 3))
    return list((pattern + light).clip(0, 255).astype(np.uint8))


def save_benchmark(root):
    for split, numbers in SPLITS.items():
        save_classes(root / split, {f"c{number:02}": patterned(number) for number in numbers})
    return root
