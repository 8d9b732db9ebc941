# serve SmolLM2: ./dev llama [--prompt TEXT | --prompts FILE] [--tokens N] [--memory SIZE] [--help]
run_language_model llama smollm2 "$@"
