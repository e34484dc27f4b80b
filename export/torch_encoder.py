"""From a stored graph back to a Torch encoder, so that a model keeps its weights only once."""

from __future__ import annotations

import torch

from ..toolkit.encoders.encoder import Encoder
from ..toolkit.encoders.loading import rebuild_encoder
from ..toolkit.model.storage import StoredModel
from .graph_weights import read_weights


def encoder_of(model: StoredModel) -> Encoder:
    weights = read_weights(model.path("graph").read_bytes())
    state = {name: torch.tensor(values) for name, values in weights.items()}
    return rebuild_encoder(model.manifest.encoder, model.manifest.preprocessing, state)
