// peer GGUF FLASH_ATTENTION THREADS TOKENS: the example's work through llama.cpp, with its report.
// Each line of standard input has the ids of one prompt.
#include <llama.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Texts = std::vector<std::vector<int>>;

/// Reads the last `count` tokens of each text, or all for 0, and appends the best next one.
void step(llama_context* context, llama_batch_ext* batch, Texts& texts, int count, int vocabulary) {
  llama_batch_ext_clear(batch);
  std::vector<int> lasts;
  for (int text = 0; text < std::ssize(texts); ++text) {
    const int length = static_cast<int>(texts[text].size());
    int index = 0;
    for (llama_pos position = count == 0 ? 0 : length - count; position < length; ++position) {
      index = llama_batch_ext_add_token(batch, text, texts[text][position]);
      llama_batch_ext_set_pos(batch, index, &position);
    }
    llama_batch_ext_set_output_logits(batch, index, true);
    lasts.push_back(index);
  }
  if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) std::exit(1);
  for (std::size_t text = 0; text < texts.size(); ++text) {
    const float* const logits = llama_get_logits_ith(context, lasts[text]);
    int best = 0;
    float most = logits[0];
    for (int id = 1; id < vocabulary; ++id) {
      if (logits[id] > most) [[unlikely]]
        most = logits[best = id];
    }
    texts[text].push_back(best);
  }
}

}  // namespace

int main(int count, char** words) {
  if (count != 5) return 2;
  Texts texts;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream ids(line);
    texts.emplace_back(std::istream_iterator<int>(ids), std::istream_iterator<int>());
  }
  const int tokens = std::stoi(words[4]), requests = static_cast<int>(texts.size());
  const int length = static_cast<int>(texts.at(0).size());

  llama_log_set(
      [](ggml_log_level level, const char* text, void*) {
        if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
      },
      nullptr);
  llama_backend_init();
  llama_model* const model = llama_model_load_from_file(words[1], llama_model_default_params());
  if (model == nullptr) return 1;
  llama_context_params options = llama_context_default_params();
  options.n_ctx = requests * (length + tokens);
  options.n_batch = requests * length;
  options.n_seq_max = requests;
  options.n_threads = options.n_threads_batch = std::stoi(words[3]);
  options.flash_attn_type =
      std::stoi(words[2]) != 0 ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  llama_context* const context = llama_init_from_model(model, options);
  if (context == nullptr) return 1;
  llama_batch_ext* const batch = llama_batch_ext_init(context);
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));

  Texts warm_up(requests, {1, 2});
  step(context, batch, warm_up, 0, vocabulary);
  llama_memory_clear(llama_get_memory(context), true);

  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  const Clock::time_point start = Clock::now();
  step(context, batch, texts, 0, vocabulary);
  const Clock::time_point read = Clock::now();
  for (int made = 1; made < tokens; ++made) step(context, batch, texts, 1, vocabulary);
  std::fprintf(stderr, "reading prompts: at %.1f a second\ndecoding: at %.1f a second\n",
               requests * length / Seconds(read - start).count(),
               requests * (tokens - 1) / Seconds(Clock::now() - read).count());
  for (const std::vector<int>& text : texts) {
    std::ranges::copy(text, std::ostream_iterator<int>(std::cout, " "));
    std::cout << '\n';
  }
}
