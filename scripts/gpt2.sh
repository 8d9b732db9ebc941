# generate text with distilgpt2: ./dev gpt2 [--device D] [--prompt TEXT] [--tokens N] [--help]
run_language_model gpt2 distilgpt2 "$@"
