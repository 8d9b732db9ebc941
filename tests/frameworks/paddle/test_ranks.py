import os

import pytest
from support import QUICK, run

os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")


def mpirun(ranks):
    return "mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)


@pytest.mark.parametrize("ranks", [2] if QUICK else [2, 3])
def test_collectives_and_data_parallel_give_the_right_values(ranks):
    output = run("import ranks", launcher=mpirun(ranks))
    assert all(f"rank {rank} of {ranks} is done" in output for rank in range(ranks))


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
