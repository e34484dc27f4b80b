"""What `run` is timed against. Each prints a line for every frame of the clip.

python benchmarks/baselines.py script MODEL CLIP
python benchmarks/baselines.py engine MODEL CLIP WORKERS
"""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fewsight.export.precision.reference_probes import ReferenceProbes
from fewsight.runtime.adaptation.draft import ModelDraft
from fewsight.toolkit.model.head import class_means
from fewsight.toolkit.model.storage import StoredModel


def user_script(model: StoredModel, clip: Path) -> None:
    """OpenCV capture, torchvision transforms and eager Torch, with the model's weights."""
    import cv2
    import torch
    from torchvision import transforms

    network = ReferenceProbes.of(model).encoder().network
    recipe = model.manifest.preprocessing
    prepare = transforms.Compose(
        [
            transforms.ToPILImage(),
            transforms.Resize((recipe.size, recipe.size)),
            transforms.ToTensor(),
            transforms.Normalize(recipe.mean, recipe.deviation),
        ]
    )
    taught = ModelDraft.read(model).taught()
    prototypes = torch.tensor(
        class_means(taught.embeddings[:, : network.num_features], taught.labels)
    )
    capture = cv2.VideoCapture(str(clip))
    with torch.inference_mode():
        while (read := capture.read())[0]:
            embedding = network(prepare(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB))[None])
            print(int(torch.cosine_similarity(embedding, prototypes).argmax()), flush=True)


def bare_engine(model: StoredModel, clip: Path, workers: int) -> None:
    """ONNX Runtime alone, on the graph that `run` takes and frames that are already resized."""
    import onnxruntime

    from fewsight.export.engines.selection import open_engine
    from fewsight.runtime.sources.video import read_video
    from fewsight.toolkit.common.parallel import usable_cores

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores() // workers
    graph = open_engine(ReferenceProbes.of(model), "cpu").file
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    resize = model.manifest.preprocessing.resize
    feeds = [{"pixels": resize(pixels)[None]} for _, pixels in read_video(clip)]
    with ThreadPoolExecutor(workers) as pool:
        for _ in pool.map(lambda feed: session.run(None, feed), feeds):
            print(flush=True)


if __name__ == "__main__":
    kind, folder, video, *counts = sys.argv[1:]
    if kind == "script":
        user_script(StoredModel.open(folder), Path(video))
    else:
        bare_engine(StoredModel.open(folder), Path(video), int(counts[0]))
