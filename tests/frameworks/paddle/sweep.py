"""Runs the examples in the installed Paddle's docstrings on the CPU and on oarlock, and compares.

sweep.py FILE STEP: takes every STEP-th example, and writes the outcomes to FILE. They run in a
child process, which is replaced when one crashes or hangs.
"""

import contextlib
import doctest
import importlib
import inspect
import json
import multiprocessing
import os
import random
import re
import signal
import sys
import warnings

import numpy as np
from support import QUICK, paddle

MODULES = """Tensor amp audio.features audio.functional autograd distribution fft geometric
    incubate incubate.autograd incubate.nn incubate.nn.functional incubate.optimizer jit linalg
    metric nn nn.functional nn.initializer nn.quant nn.utils optimizer quantization regularizer
    signal sparse sparse.nn sparse.nn.functional static static.nn text vision.ops
    vision.transforms"""
# These need a network, other processes or another device, choose a place, or change the process.
UNSUITABLE = re.compile(
    r"REQUIRES|download|http|datasets|pretrained|distributed|DataLoader|hub|set_device|CUDA|gpu"
    r"|vision\.models|set_flags|os\.environ|_prim|disable_signal|set_printoptions|set_default_"
    r"|set_global_init|empty|set_code_level|set_verbosity|enable_to_static|enable_compat|_proxy"
    r"|auto_cast|float16\(\)"  # which the CPU ignores
    r"|sparse=True"  # which is dense here
    r"|224"  # pictures of this size take long
)
MAKERS = "to_tensor", "rand", "randn", "uniform", "ones", "full", "arange"
HANG_SECONDS = 60
FORMS = "plain", "gradients", "views", "places"
DIFFERENTIATED = "gradients", "places"


def find_examples():
    found = {}
    for module in ["", *MODULES.split()]:
        path = f"paddle.{module}".rstrip(".")
        owner = paddle.Tensor if module == "Tensor" else importlib.import_module(path)
        for name in sorted(getattr(owner, "__all__", None) or dir(owner)):
            item = getattr(owner, name, None)
            members = sorted(vars(item).items()) if inspect.isclass(item) and module else []
            for suffix, member in [("", item), *((f".{n}", m) for n, m in members)]:
                if "._" in f".{name}{suffix}":
                    continue
                for number, source in enumerate(sources_in(getattr(member, "__doc__", None))):
                    found.setdefault(source, f"{path}.{name}{suffix}:{number}")
    return [(name, source) for source, name in found.items()]


def sources_in(text):
    for block in str(text).split(".. code-block::")[1:]:
        with contextlib.suppress(ValueError):
            source = "".join(line.source for line in doctest.DocTestParser().get_examples(block))
            if source and not UNSUITABLE.search(source):
                yield source


def in_form(make, form, bases):
    """Changes what the example's own calls of `make` give."""

    def made(*arguments, **options):
        tensor = make(*arguments, **options)
        if sys._getframe(1).f_code.co_filename != "example" or not paddle.in_dynamic_mode():
            return tensor
        if form == "places":
            bases.append(None)
            tensor = tensor.cpu() if len(bases) % 2 else tensor
        if form in DIFFERENTIATED and (tensor.is_floating_point() or tensor.is_complex()):
            tensor.stop_gradient = False
        elif form == "views" and tensor.stop_gradient and tensor.ndim:
            bases.append(paddle.stack([paddle.stack([tensor] * 2, -1)] * 3))
            return bases[-1][1, ..., 1]
        return tensor

    return made


def values_in(name, item):
    if isinstance(item, paddle.Tensor):
        if item._is_initialized():
            yield name, (item.to_dense() if item.is_sparse() else item).numpy()
        if item.is_leaf and not item.stop_gradient and item.grad is not None:
            yield from values_in(f"{name}.grad", item.grad)
    elif isinstance(item, np.ndarray) and item.dtype != object:
        yield name, item
    elif isinstance(item, paddle.nn.Layer):
        yield from values_in(name, item.parameters())
    elif isinstance(item, (list, tuple)):
        for index, part in enumerate(item):
            yield from values_in(f"{name}[{index}]", part)


def is_result(item):
    dense = isinstance(item, paddle.Tensor) and item.is_dense()
    return dense and not item.is_leaf and (item.is_floating_point() or item.is_complex())


def run(source, form, device):
    """The values that the example leaves, or what it raised."""
    paddle.set_device(device)
    for seed in paddle.seed, np.random.seed, random.seed:
        seed(1)
    names = {"paddle": paddle, "bases": []}
    makers = {name: getattr(paddle, name) for name in MAKERS}
    try:
        vars(paddle).update({n: in_form(make, form, names["bases"]) for n, make in makers.items()})
        programs = paddle.static.Program(), paddle.static.Program()
        with (
            paddle.static.program_guard(*programs),
            paddle.utils.unique_name.guard(),
            paddle.static.scope_guard(paddle.static.Scope()),
        ):
            exec(compile(source, "example", "exec"), names)
        paddle.disable_static()
        for item in list(names.values()) if form in DIFFERENTIATED else []:
            if is_result(item):
                with contextlib.suppress(Exception):  # the gradient that it lacks then differs
                    (item * item).sum().backward(retain_graph=True)
        return dict(pair for name, item in names.items() for pair in values_in(name, item))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        vars(paddle).update(makers)
        paddle.disable_static()
        paddle.set_grad_enabled(True)


def difference(expected, actual):
    if isinstance(actual, str):
        return actual
    for name, value in expected.items():
        ours = actual.get(name)
        if ours is None or (ours.dtype, ours.shape) != (value.dtype, value.shape):
            return f"{name} is {ours!r}, not {value!r}"
        if ours.tobytes() != value.tobytes() and not np.allclose(ours, value, 1e-4, 1e-6, True):
            return f"{name} is {ours!r}, not {value!r}"
    return None


def judge(source, form, note):
    note("crashes on the CPU")
    expected = run(source, form, "cpu")
    if isinstance(expected, str):
        return note("fails on the CPU")
    note("crashes")
    problem = difference(expected, run(source, form, "oarlock"))
    if problem is None:
        note("same")
    elif difference(expected, run(source, form, "cpu")):
        note("varies on the CPU")
    else:
        note("differs", problem[:600])


def work(cases, first, pipe):
    warnings.simplefilter("ignore")
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for index, (_, source, form) in list(enumerate(cases))[first:]:
        signal.alarm(HANG_SECONDS)
        judge(source, form, lambda state, detail="", index=index: pipe.send((index, state, detail)))
    os._exit(0)


def main(path, step):
    forms = FORMS[:-1] if QUICK else FORMS
    cases = [(*example, form) for example in find_examples()[::step] for form in forms]
    states, spawn = {}, multiprocessing.get_context("spawn")
    while len(states) < len(cases):
        first = len(states)
        states[first] = "crashes", ""
        ours, theirs = spawn.Pipe(duplex=False)
        worker = spawn.Process(target=work, args=(cases, first, theirs))
        worker.start()
        theirs.close()
        with contextlib.suppress(EOFError):
            while True:
                index, *states[index] = ours.recv()
        worker.join()
        if worker.exitcode:
            name, _, form = cases[len(states) - 1]
            print(name, form, states[len(states) - 1][0], f"({worker.exitcode})", flush=True)
    with open(path, "w") as file:
        json.dump({f"{case[0]} {case[2]}": states[i] for i, case in enumerate(cases)}, file)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
