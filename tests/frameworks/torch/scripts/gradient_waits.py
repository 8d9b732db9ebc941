"""As under CUDA, these gradients make the host wait only if a hook does."""

import torch

from oarlock._torch import pinned

for name in "max", "min", "median", "nanmedian":
    for hooked in False, True:
        plain = torch.tensor([3.0, 1, 3, 1, 2], requires_grad=True)
        x = plain.detach().cuda().requires_grad_()
        result = getattr(x, name)()
        if hooked:
            result.register_hook(lambda gradient: gradient * gradient.item())
        host = x.detach().to("cpu", non_blocking=True)
        result.backward()
        waited = not pinned.touch("", host.data_ptr(), [1], [4], 4, "", only_ask=True)
        assert waited == hooked, name
        getattr(plain, name)().backward()
        assert x.grad.tolist() == plain.grad.tolist()
