"""Pictures that even an untrained encoder tells apart. They test plumbing, never accuracy."""

import numpy as np
from PIL import Image

COLOURS = {
    "blue": (30, 40, 220),
    "green": (30, 200, 50),
    "red": (220, 30, 30),
    "violet": (200, 30, 220),
    "yellow": (230, 220, 40),
}
TAUGHT = ("blue", "green", "red")


def swatch(colour, seed, shape=(40, 48)):
    base = COLOURS.get(colour, colour) if isinstance(colour, str) else colour
    random = np.random.default_rng([seed, *base])
    noise = random.normal(0, 6, 3) + random.normal(0, 10, (*shape, 3))
    return (np.array(base) + noise).clip(0, 255).astype(np.uint8)


def swatches(colours=TAUGHT, count=5, start=0):
    return {c: [swatch(c, seed) for seed in range(start, start + count)] for c in colours}


def save_classes(root, classes):
    for name, pictures in classes.items():
        (root / name).mkdir(parents=True)
        for number, pixels in enumerate(pictures):
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root
