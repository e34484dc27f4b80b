from collections import defaultdict

import pytest
import torch

from fewsight.toolkit.common import cuda_graph
from fewsight.toolkit.common.cuda_graph import CudaGraph


@pytest.mark.gpu
def test_a_replayed_step_trains_as_an_eager_one(caplog):
    weight = torch.nn.Parameter(torch.zeros((), device="cuda"))
    sgd = torch.optim.SGD([weight], lr=1)

    def step(slope):
        sgd.zero_grad()
        (loss := slope * weight).backward()
        sgd.step()
        return loss.detach()

    replay = CudaGraph(step, torch.device("cuda"))
    losses = [replay(torch.tensor(float(slope))) for slope in range(1, 7)]

    assert [loss.item() for loss in losses] == [0, -2, -9, -24, -50, -90]
    assert "without a CUDA graph" not in caplog.text


def test_no_two_live_graphs_share_a_stream_and_a_freed_one_is_used_again(monkeypatch):
    monkeypatch.setattr(torch.cuda, "Stream", lambda _: object())
    monkeypatch.setattr(cuda_graph, "_free_streams", defaultdict(list))
    first, second = (CudaGraph(abs, torch.device("cuda")) for _ in range(2))
    freed = first._stream

    assert second._stream is not freed
    del first
    assert CudaGraph(abs, torch.device("cuda"))._stream is freed
