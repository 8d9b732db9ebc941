"""PyTorch's own OpInfo samples in float32, forward, on our device and on the CPU.

`operators.py STEP [FIRST]` takes every STEPth operator, and prints as JSON why each one differs.
"""

import json
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map

import oarlock

# Their results are whatever the memory held.
UNINITIALIZED = {"empty", "empty_like", "empty_permuted", "empty_strided"}
UNINITIALIZED |= {"new_empty", "new_empty_strided"}


def to_device(value):
    """With the same strides, in a storage of the same size."""
    if isinstance(value, str | torch.device) and str(value) == "cpu":
        return "oarlock"
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        return value.to("oarlock")
    storage = value.untyped_storage().to(device=torch.device("oarlock"))
    moved = torch.empty(0, dtype=value.dtype, device="oarlock")
    return moved.set_(storage, value.storage_offset(), value.shape, value.stride())


def call(op, operands):
    torch.manual_seed(0)
    return op(operands[0], *operands[1], **operands[2])


def compare(op, sample):
    operands = sample.input, tuple(sample.args), dict(sample.kwargs)
    moved = tree_map(to_device, operands)
    if op.name == "tensor_split":  # which takes its indices from the CPU
        moved = moved[0], *operands[1:]
    expected, found = call(op, operands), call(op, moved)
    found = tree_map(lambda value: value.cpu() if torch.is_tensor(value) else value, found)
    if op.name in UNINITIALIZED:
        expected, found = expected.shape, found.shape
    torch.testing.assert_close(found, expected, equal_nan=True)


def main(step, first=0):
    oarlock.torch.register()
    oarlock.set_race_checking(True)
    warnings.simplefilter("ignore")
    outcomes = {}
    ops = [op for op in op_db if torch.float32 in op.supported_dtypes("cpu")]
    # These claim the CPU, but run only on a GPU.
    for op in [op for op in ops if not op.name.startswith("jiterator")][first::step]:
        outcomes[op.full_name] = None
        torch.manual_seed(0)
        try:
            for sample in op.sample_inputs("cpu", torch.float32):
                compare(op, sample)
        except Exception as error:
            outcomes[op.full_name] = str(error)[:300]
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
