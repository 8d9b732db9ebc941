"""Prints which assignments make the host wait."""

import json

import torch

from oarlock._torch import pinned

x, indices = torch.zeros(4, 4, device="cuda"), torch.arange(2, device="cuda")
waiting = []
for name, index in {
    "row": 0,
    "element": (1, 1),
    "indices": indices,
    "one index": indices[1],
    "mask": x == 0,
}.items():
    host = x.to("cpu", non_blocking=True)
    x[index] = 2
    if not pinned.touch("", host.data_ptr(), [1], [4], 4, "", only_ask=True):
        waiting.append(name)
    assert (x[index] == 2).all() and x.count_nonzero() == x[index].numel()
    x.zero_()
print(json.dumps({"release": torch.__version__.split(".")[:2], "waiting": waiting}))
