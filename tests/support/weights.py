"""Weights folders of tiny random encoders, so that most tests need no download."""

import json

import timm
import torch
from safetensors.torch import save_file

SIZE = 32
_RECIPE = {"input_size": [3, SIZE, SIZE], "mean": [0.5] * 3, "std": [0.25] * 3}
ARCHITECTURES = {
    "transformer": ("test_vit", {"depth": 3, "patch_size": 8}, {"fixed_input_size": True}),
    "convolutional": ("test_resnet", {"zero_init_last": False}, {}),
}


def save_encoder(folder, kind):
    architecture, arguments, settings = ARCHITECTURES[kind]
    torch.manual_seed(0)
    sized = {"img_size": SIZE} if settings else {}
    network = timm.create_model(architecture, num_classes=0, **arguments, **sized)
    folder.mkdir(parents=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {
        "architecture": architecture,
        "model_args": arguments,
        "pretrained_cfg": _RECIPE | settings,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder
