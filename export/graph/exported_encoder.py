"""The graph of a pretrained encoder or a trained model, exported once on each device."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy

from ...toolkit.choices import AUTO_ENCODER, DEFAULT_ENCODER
from ...toolkit.common.errors import UsageError
from ...toolkit.common.files import cache_path, cached, digest
from ...toolkit.common.progress import working
from ...toolkit.common.validation import StrPath
from ...toolkit.encoders.names import HUB_ENCODERS, identity
from ...toolkit.model.base_bank import BANK_FILE, BaseBank
from ...toolkit.model.manifest import DetectorSpec, EncoderSpec, InspectorSpec
from ...toolkit.model.preprocessing import Preprocessing
from ...toolkit.model.starting_point import StartingPoint
from ...toolkit.model.storage import TrainedModel
from ...toolkit.model.trained import TrainingRecord
from ...toolkit.reports import Gain
from ..attachment import GRAPH, attached_files

if TYPE_CHECKING:
    from ...toolkit.encoders.encoder import Encoder

_EXPORT_REVISION = 2  # raise when the same encoder would export differently
_STAGE_ONE_FILES = ("start", BANK_FILE)
_RECORD = "training.json"


@dataclass(frozen=True)
class ExportedEncoder:
    graph: bytes
    spec: EncoderSpec
    preprocessing: Preprocessing

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> ExportedEncoder:
        return cls(
            files[GRAPH],
            EncoderSpec.model_validate_json(files["encoder.json"]),
            Preprocessing.model_validate_json(files["preprocessing.json"]),
        )

    def to_files(self) -> dict[str, bytes]:
        return {
            GRAPH: self.graph,
            "encoder.json": self.spec.model_dump_json().encode(),
            "preprocessing.json": self.preprocessing.model_dump_json().encode(),
        }


@dataclass(frozen=True)
class StartingModel:
    """What `adapt --from` takes: an encoder, and what Stage 1 has learnt, if it has run."""

    encoder: ExportedEncoder
    start: StartingPoint | None = None
    bank: BaseBank | None = None  # Earlier releases stored none.
    gain: Gain | None = None

    @classmethod
    def open(cls, source: StrPath, size: int | None) -> StartingModel:
        """Read a trained model's folder, or with no Torch the file that `export` made of it."""
        if Path(source).is_file():
            files = attached_files(Path(source))
        else:
            (model := TrainedModel.open(source)).require_size(size)
            files = trained_graph(model).to_files() | stage_one_files(model)
        encoder = ExportedEncoder.from_files(files)
        if size not in (None, own := encoder.preprocessing.size):
            raise UsageError(f"{source} was exported at {own} pixels; leave out --size.")
        start, bank = (files.get(role) for role in _STAGE_ONE_FILES)
        return cls(
            encoder,
            StartingPoint.from_arrays(safetensors.numpy.load(start)) if start else None,
            BaseBank.from_arrays(safetensors.numpy.load(bank)) if bank else None,
            TrainingRecord.model_validate_json(files[_RECORD]).gain if start else None,
        )


def require_starting_model(source: StrPath, size: int | None) -> None:
    """Refuse what `StartingModel.open` would, without the wait for a folder's export."""
    if Path(source).is_file():
        StartingModel.open(source, size)
    else:
        TrainedModel.open(source).require_size(size)


def pretrained_graph(name: str, size: int | None) -> ExportedEncoder:
    """Export a named encoder. With its graph in the cache, this loads no Torch and uses no network.

    `auto` starts with the small one. A file is one that `export` wrote.
    """
    name = DEFAULT_ENCODER if name == AUTO_ENCODER else name
    if name not in HUB_ENCODERS and Path(name).is_file():
        if (found := StartingModel.open(name, size)).start:
            raise UsageError(f"{name} is a Stage-1 model.", "Give it with --from.")
        return found.encoder

    def load() -> Encoder:
        from ...toolkit.encoders.loading import load_encoder

        return load_encoder(name, size)

    return _cached_graph([identity(name), size], load)


def trained_graph(model: TrainedModel) -> ExportedEncoder:
    def load() -> Encoder:
        from ...toolkit.training.checkpoints import trained_encoder

        return trained_encoder(model)

    manifest = model.manifest
    described = manifest.model_dump(mode="json", include={"encoder", "preprocessing"})
    return _cached_graph([manifest.files["weights"].name, described], load)


def stage_one_files(model: TrainedModel) -> dict[str, bytes]:
    """Return what Stage 1 has learnt beside the encoder; nothing after pre-training alone."""
    manifest = model.manifest
    if not manifest.is_stage_one:
        return {}
    roles = (role for role in _STAGE_ONE_FILES if role in manifest.files)
    files = {role: model.path(role).read_bytes() for role in roles}
    return files | {_RECORD: manifest.training.model_dump_json().encode()}


def detector_graph(detector: Encoder, spec: DetectorSpec) -> bytes:
    """Export a detector. Those of one shape share a graph, into which their weights are put."""
    from .weights import read_weights, replace_weights

    shape = [detector.spec.model_dump(), detector.preprocessing.model_dump(), spec.depths]
    graph = _cached_graph(["detector", shape], lambda: detector).graph
    state = detector.state_dict()
    return replace_weights(graph, {name: state[name].numpy() for name in read_weights(graph)})


def inspector_graph(encoder_graph: bytes, spec: InspectorSpec) -> bytes:
    """Export an inspector with an encoder's weights. With it in the cache, this loads no Torch."""

    def load() -> Encoder:
        from .to_torch import inspector_from_graph

        return inspector_from_graph(encoder_graph, spec)

    key: list[object] = ["inspector", digest(encoder_graph), spec.model_dump()]
    return _cached_graph(key, load).graph


def _cached_graph(key: list[object], load: Callable[[], Encoder]) -> ExportedEncoder:
    path = cache_path("encoders", [_EXPORT_REVISION, version("timm"), *key], ".zip")
    try:
        return _unpack(cached(path, lambda: _export(load())))
    except zipfile.BadZipFile:  # One that an older release cached has only the archive's checksums.
        path.unlink()
        return _unpack(cached(path, lambda: _export(load())))


def _export(encoder: Encoder) -> bytes:
    from .from_torch import export_graph

    with working(f"Exporting {encoder.spec.name} to ONNX, once"):
        graph = export_graph(encoder)
    files = ExportedEncoder(graph, encoder.spec, encoder.preprocessing).to_files()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def _unpack(path: Path) -> ExportedEncoder:
    with zipfile.ZipFile(path) as archive:
        return ExportedEncoder.from_files({name: archive.read(name) for name in archive.namelist()})
