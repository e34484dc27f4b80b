"""The graph of a pretrained encoder, exported once on each device."""

from __future__ import annotations

import io
import zipfile
from dataclasses import dataclass
from importlib.metadata import version

from ..toolkit.encoders.names import identity
from ..toolkit.files import cache_path, cached
from ..toolkit.model.manifest import EncoderSpec
from ..toolkit.model.preprocessing import Preprocessing
from ..toolkit.progress import working

_EXPORT_REVISION = 1  # raise when the same encoder would export differently


@dataclass(frozen=True)
class ExportedEncoder:
    graph: bytes
    spec: EncoderSpec
    preprocessing: Preprocessing


def pretrained_graph(name: str, size: int | None) -> ExportedEncoder:
    """With the graph in the cache, this needs neither Torch nor the network."""
    key = [_EXPORT_REVISION, version("timm"), identity(name), size]
    path = cache_path("encoders", key, ".zip")
    try:
        return _unpack(cached(path, lambda: _export(name, size)).read_bytes())
    except zipfile.BadZipFile:
        path.unlink()
        return _unpack(cached(path, lambda: _export(name, size)).read_bytes())


def _export(name: str, size: int | None) -> bytes:
    from ..toolkit.encoders.loading import load_encoder
    from .onnx_graph import export_graph

    encoder = load_encoder(name, size)
    with working(f"Exporting {encoder.spec.name} to ONNX, once"):
        graph = export_graph(encoder)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("graph.onnx", graph)
        archive.writestr("encoder.json", encoder.spec.model_dump_json())
        archive.writestr("preprocessing.json", encoder.preprocessing.model_dump_json())
    return packed.getvalue()


def _unpack(packed: bytes) -> ExportedEncoder:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        return ExportedEncoder(
            archive.read("graph.onnx"),
            EncoderSpec.model_validate_json(archive.read("encoder.json")),
            Preprocessing.model_validate_json(archive.read("preprocessing.json")),
        )
