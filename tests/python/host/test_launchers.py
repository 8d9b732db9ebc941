import importlib.util
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import oarlock
from oarlock import _torchrun

TORCHRUN = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}


def launch(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    "variables",
    [
        TORCHRUN,
        {"RANK": "0", "WORLD_SIZE": "2"},
        {"RANK": "1"},
        {"PADDLE_TRAINER_ID": "0", "PADDLE_TRAINERS_NUM": "2"},
        {"HOROVOD_RANK": "0", "HOROVOD_SIZE": " 2\r"},
        {"RANK_ID": "0", "RANK_SIZE": "8"},
        {"WORLD_SIZE": "1", "PADDLE_TRAINERS_NUM": "2"},
        {"RANK": "0", "WORLD_SIZE": "8", "OMPI_COMM_WORLD_SIZE": "1"},
        {"WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "none", "SLURM_STEP_NUM_TASKS": "4"},
    ],
)
def test_ranks_that_cannot_be_reached_are_an_error_with_the_remedy(monkeypatch, variables):
    launch(monkeypatch, **variables)
    with pytest.raises(oarlock.UnsupportedError, match=r"=\d.*mpirun"):
        oarlock.Communicator.world("cpu")


@pytest.mark.parametrize(
    "variables",
    [
        {"RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "none"},
        {"PADDLE_TRAINER_ID": "0", "PADDLE_TRAINERS_NUM": "1"},
        {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"},  # a batch script
        {"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_STEP_ID": "4294967290"},  # salloc's shell
        {"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "1"},
        {"WORLD_SIZE": ""},
    ],
)
def test_a_process_on_its_own_is_a_single_rank(monkeypatch, variables):
    launch(monkeypatch, **variables)
    assert oarlock.Communicator.world("cpu").size == 1


@pytest.mark.parametrize(("rank", "size"), [("2", "2"), ("0", "two"), ("0", "0"), ("0", "9" * 12)])
def test_malformed_variables_are_named(monkeypatch, rank, size):
    launch(monkeypatch, RANK=rank, WORLD_SIZE=size)
    with pytest.raises(oarlock.InvalidArgumentError, match="WORLD_SIZE"):
        oarlock.Communicator.world("cpu")


@pytest.fixture
def share(store):
    def call(rank, make_id, timeout=60):
        return _torchrun.share_id(_torchrun.Launch(rank, 3, store), make_id, timeout)

    return call


def test_an_id_left_by_ranks_that_died_is_never_taken(share):
    for rank, absent in ((1, 0), (0, 1), (2, 0)):
        with pytest.raises(oarlock.TimeoutError, match=f"for rank {absent}"):
            share(rank, lambda: b"stale", timeout=0.001)
    with ThreadPoolExecutor(3) as ranks:
        ids = ranks.map(lambda rank: [share(rank, id.encode) for id in ("a b", "c")], range(3))
        assert list(ids) == [[b"a b", b"c"]] * 3


def test_every_rank_learns_why_the_first_has_no_id(share):
    def fail():
        raise oarlock.VendorError("no network")

    with ThreadPoolExecutor(3) as ranks:
        for result in [ranks.submit(share, rank, fail) for rank in range(3)]:
            with pytest.raises(oarlock.VendorError, match=r"rank 0 .* no network"):
                result.result()


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch")
def test_under_torchrun_the_id_goes_through_pytorchs_store():
    program = textwrap.dedent("""
        from oarlock import _torchrun
        launch = _torchrun.Launch.find()
        for call in "ab":
            made = f"{call} of rank {launch.rank}"
            assert _torchrun.share_id(launch, made.encode, 100) == f"{call} of rank 0".encode()
    """)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, *local, sys.executable, "-c", program], timeout=200, check=True)
