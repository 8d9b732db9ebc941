# generate text with distilgpt2: ./dev gpt2 [--device D] [--prompt TEXT] [--tokens N] [--help]
need_packages build
build_as_user example_gpt2
gpt2=$root/build/release/bin/example_gpt2
for word in "$@"; do
  [[ ! $word =~ ^(--model(=.*)?|--random-weights|--help|-h)$ ]] || exec "$gpt2" "$@"
done
need_distilgpt2
exec "$gpt2" --model "$distilgpt2" "$@"
