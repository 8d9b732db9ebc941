"""Ways to touch a download that pass no ordinary operator: `early_reads.py [fixed]`.

Each line of USES is a race, unless the host waits.
"""

import sys

import numpy as np
import safetensors.torch
import torch

x = torch.ones(2, 2, 2, device="cuda")
labels = torch.ones(2, 1, dtype=torch.long, device="cuda")
USES = (
    lambda host: safetensors.torch.save({"name": host}),
    lambda host: np.from_dlpack(host).sum(),
    lambda host: host.apply_(abs),
    lambda host: torch.ones(2).long().map_(host, max),
    lambda host: host.resize_(1000),
    lambda host: x.tensor_split(host),
    lambda host: torch.nn.utils.rnn.pack_padded_sequence(x, host),
    lambda host: torch.nn.functional.ctc_loss(x, labels, host, host),
)
for use in USES:
    host = labels[:, 0].to("cpu", non_blocking=True)
    host.tensor_split(2), host.resize_(2)  # these read nothing
    if sys.argv[1:] == ["fixed"]:
        torch.cuda.synchronize()
    use(host)
    torch.cuda.synchronize()
