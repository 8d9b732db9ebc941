# ./dev bench gpt2 [DEVICES]: with devices, only checks their tokens against Hugging Face's.
# OARLOCK_TORCH_PYTHON names a Python that already has torch and transformers.
need_packages build python
python=${OARLOCK_TORCH_PYTHON:-$root/build/torch-venv/bin/python}
if ! "$python" -c 'import torch, transformers' 2>/dev/null; then
  python3 -m venv "$root/build/torch-venv"
  python=$root/build/torch-venv/bin/python
  "$python" -m pip install --disable-pip-version-check torch 'transformers>=5,<5.40' >&2
fi
need_distilgpt2
build_as_user example_gpt2
gpt2=$root/build/release/bin/example_gpt2
"$python" "$root/bench/gpt2/beside_pytorch.py" "$gpt2" "$distilgpt2" "$@"
(($# == 0)) || exit 0
need_packages profile
exec "$python" "$root/bench/gpt2/profile_share.py" "$gpt2" "$distilgpt2"
