"""From a graph back to a Torch encoder, so that a model keeps its weights only once."""

from __future__ import annotations

import torch

from ...toolkit.encoders.encoder import Encoder
from ...toolkit.encoders.loading import rebuild_encoder
from ...toolkit.model.manifest import EncoderSpec
from ...toolkit.model.preprocessing import Preprocessing
from .weights import read_weights


def encoder_from_graph(graph: bytes, spec: EncoderSpec, preprocessing: Preprocessing) -> Encoder:
    state = {name: torch.tensor(values) for name, values in read_weights(graph).items()}
    return rebuild_encoder(spec, preprocessing, state)
