# The PyTorch half of ./dev frameworks. OARLOCK_OLD_TORCH_PYTHON names a Python that has 2.11.
need_torch
build release fake_cuda python_cuda_runtime
export FAKES_DIR=$root/build/release/fakes DISTILGPT2=$distilgpt2 GLOO_SOCKET_IFNAME=lo

# need_modules PYTHON MODULES
need_modules() {
  local python=$1 IFS=,
  shift
  "$python" -c "import $*" 2>/dev/null ||
    "$python" -m pip install -q --disable-pip-version-check "$@" >&2
}

# test_device PYTHON [PYTEST OPTIONS]
test_device() {
  local python=$1
  shift
  need_modules "$python" pytest expecttest
  "$python" -c 'import torch, oarlock; oarlock.torch.register()'
  OMP_NUM_THREADS=1 "$python" -m pytest -q tests/frameworks/torch "$@"
}

# A CUDA build of PyTorch on the fake driver, whose libraries must win over those of its wheels.
test_allocator() {
  LD_LIBRARY_PATH=$FAKES_DIR/cuda OARLOCK_FAKE=strict=1 \
    OARLOCK_CUBLAS_LIBRARY=$FAKES_DIR/cuda/libcublas.so.13 \
    OARLOCK_NCCL_LIBRARY=$FAKES_DIR/cuda/libnccl.so.2 \
    LD_PRELOAD=$root/build/release/tests/python/libpython_cuda_runtime.so \
    "$torch_python" -m pytest -q tests/python/cuda/real_pytorch.py
}

if [[ $quick ]]; then
  test_device "$torch_python" --quick -k 'not distilgpt2'
  test_allocator
  exit
fi

need_distilgpt2
test_device "$torch_python"
test_allocator

old_python=${OARLOCK_OLD_TORCH_PYTHON:-$root/build/torch-2.11-venv/bin/python}
if ! "$old_python" -c 'import torch' 2>/dev/null; then
  python3 -m venv "$root/build/torch-2.11-venv"
  old_python=$root/build/torch-2.11-venv/bin/python
  "$old_python" -m pip install --disable-pip-version-check 'torch==2.11.*' >&2
fi
need_modules "$old_python" transformers
test_device "$old_python"

# With the headers of 2.11, since Clang 14 cannot parse the newest.
need_packages lint
headers=$("$old_python" -c 'import torch; print(torch.__path__[0])')/include
printf '%s\0' "$root"/python/oarlock/_torch/extension/*.cpp |
  xargs -0 -P "$jobs" -I {} clang-tidy --quiet {} -- -std=c++20 -I include -isystem "$headers"
