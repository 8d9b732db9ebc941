import os
import socket

import pytest
from support import QUICK, run

os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")


def mpirun(ranks):
    return "mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)


@pytest.mark.parametrize("ranks", [2] if QUICK else [2, 3])
def test_collectives_and_data_parallel_give_the_right_values(ranks):
    output = run("import ranks", launcher=mpirun(ranks))
    assert all(f"rank {rank} of {ranks} is done" in output for rank in range(ranks))


@pytest.mark.skipif(QUICK, reason="it imports Paddle four times")
def test_groups_of_some_ranks_give_the_right_values():
    output = run("import subgroups", launcher=mpirun(4), seconds=300)
    assert all(f"rank {rank} is done" in output for rank in range(4))


def test_ranks_that_disagree_get_our_error():
    output = run(
        """
        from support import paddle
        paddle.distributed.init_parallel_env()
        x = paddle.ones([2 + paddle.distributed.get_rank()])
        paddle.distributed.all_reduce(x)
        print(x.tolist())
        """,
        launcher=mpirun(2),
        status=1,
    )
    assert "ValueError: (InvalidArgument) oarlock: " in output


@pytest.mark.parametrize("through_mpirun", [True] if QUICK else [True, False])
def test_the_users_own_variables_serve_only_under_mpirun(through_mpirun):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    output = run(
        f"""
        import os
        rank, endpoints = os.environ["OMPI_COMM_WORLD_RANK"], ["127.0.0.1:{port}", "127.0.0.1:1"]
        os.environ.update(
            PADDLE_TRAINER_ID=rank,
            PADDLE_TRAINERS_NUM="2",
            PADDLE_TRAINER_ENDPOINTS=",".join(endpoints),
            PADDLE_CURRENT_ENDPOINT=endpoints[int(rank)],
            FLAGS_selected_oarlocks="0",
        )
        if not {through_mpirun}:
            del os.environ["OMPI_COMM_WORLD_RANK"]
        from support import paddle
        from paddle.distributed import fleet
        fleet.init(is_collective=True)
        paddle.distributed.all_reduce(x := paddle.ones([1]))
        print("the sum is", x.item())
        """,
        launcher=mpirun(2),
        status=0 if through_mpirun else 1,
    )
    assert ("the sum is 2" if through_mpirun else "start the program with mpirun -n 2") in output
