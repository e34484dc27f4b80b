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


def save_dinov2(folder, width=16, depth=3, patch=8):
    """In the layout of the transformers library."""
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + (SIZE // patch) ** 2, width),
    }
    layers = {
        "embeddings.patch_embeddings.projection": (width, 3, patch, patch),
        "layernorm": (width,),
    }
    for block in (f"encoder.layer.{index}" for index in range(depth)):
        shapes |= {f"{block}.layer_scale{number}.lambda1": (width,) for number in (1, 2)}
        layers |= {f"{block}.norm{number}": (width,) for number in (1, 2)}
        products = ["attention.output.dense", "mlp.fc1", "mlp.fc2"]
        products += [f"attention.attention.{part}" for part in ("query", "key", "value")]
        layers |= {f"{block}.{name}": (width, width) for name in products}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator, weights = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        is_gain = len(shape) == 1 and not name.endswith("bias")
        weights[name] = is_gain + 0.2 * torch.randn(shape, generator=generator)
    folder.mkdir(parents=True)
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": "dinov2", "patch_size": patch, "hidden_size": width, "mlp_ratio": 1}
    config |= {"num_hidden_layers": depth, "num_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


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
