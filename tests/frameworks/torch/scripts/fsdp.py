"""FSDP2 on a fake process group: `fsdp.py [WAIT...]` leaves out each WAIT, as FILE:LINE.

It prints as JSON the waits that FSDP reached, each with its code.
"""

import json
import linecache
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore

reached = {}


def leave_out(method, unwanted):
    wait = getattr(torch.Stream, method)

    def maybe_wait(stream, other):
        caller = sys._getframe(1)
        site = f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
        line, after = linecache.getlines(caller.f_code.co_filename)[caller.f_lineno - 1 :][:2]
        reached[site] = line.strip() + (after.strip() if line.endswith("(\n") else "")
        if site not in unwanted:
            wait(stream, other)

    setattr(torch.cuda.Stream, method, maybe_wait)


def main():
    for method in ("wait_stream", "wait_event"):
        leave_out(method, sys.argv[1:])
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    mesh = init_device_mesh("cuda", (2,))
    model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(4))).cuda()
    for part in (*model[:3], model):
        fully_shard(part, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        model(torch.randn(4, 16, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)  # so that later steps add to the gradients
    print(json.dumps(reached))


if __name__ == "__main__":
    main()
