# ./dev bench gpt2 [DEVICES]: with devices, only checks their tokens against Hugging Face's.
need_packages build
need_torch
need_distilgpt2
build_as_user example_gpt2
gpt2=$root/build/release/bin/example_gpt2
"$torch_python" "$root/bench/gpt2/beside_pytorch.py" "$gpt2" "$distilgpt2" "$@"
(($# == 0)) || exit 0
need_packages profile
exec "$torch_python" "$root/bench/gpt2/profile_share.py" "$gpt2" "$distilgpt2"
