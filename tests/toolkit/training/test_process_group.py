import torch
from torch import distributed, multiprocessing

from fewsight.toolkit.training.process_group import ProcessGroup


def member(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    team = ProcessGroup(torch.device("cpu"), rank, 2)
    values = torch.arange(8.0).view(1, 2, 2, 2)
    gradient, count = (values + 2 * rank).to(memory_format=torch.channels_last), torch.tensor(rank)

    team.average([gradient, None, count])

    assert torch.equal(gradient, values + 1)
    assert count == rank
    assert team.gather(rank) == [0, 1]
    assert team.from_rank_zero(lambda: f"from {rank}") == "from 0"
    distributed.destroy_process_group()


def test_gradients_are_averaged_and_counters_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    multiprocessing.start_processes(member, (tmp_path / "store",), nprocs=2, start_method="fork")
