// Greedy text generation with GPT-2.
#include <unistd.h>

#include <cstdio>

#include "common/command_line.hpp"
#include "common/tokenizer.hpp"
#include "model.hpp"

namespace gpt2 {
namespace {

constexpr const char* usage = R"(usage: ./dev gpt2 [OPTIONS]
Prints a prompt and its greedy continuation.

  --prompt TEXT     by default "Once upon a time"
  --tokens N        how many to add, unless the model ends the text first; by default 32
  --device D        cpu, sim, opencl or cuda, as in cuda:1; by default the best one
  --threads N       for cpu and sim; by default one for each processor
  --model FOLDER    a GPT-2 in Hugging Face's layout; by default distilgpt2 is downloaded
  --random-weights  a small random model instead, to compare devices
  --ids             print the numbers of the tokens in place of their text
)";

/// Progress and measurements, on standard error.
class Report {
 public:
  explicit Report(oarlock::Device device) : device_(device) {}

  void count_token(int wanted) {
    last_ = Clock::now();
    if (++tokens_ == 1) first_ = last_;
    if (tokens_ <= 2) settled_allocations_ = driver_allocations();
    if (counts_) std::fprintf(stderr, "token %d of %d\r", tokens_, wanted);
  }

  void finish() const {
    using Seconds = std::chrono::duration<double>;
    if (counts_) std::fputs("\033[K", stderr);
    if (tokens_ > 0) {
      std::fprintf(stderr, "first token after %.2f s\n", Seconds(first_ - start_).count());
    }
    if (tokens_ > 1) {
      std::fprintf(stderr, "%d more at %.1f tokens a second\n", tokens_ - 1,
                   (tokens_ - 1) / Seconds(last_ - first_).count());
    }
    const oarlock::PoolStats stats = device_.pool().stats();
    std::fprintf(stderr, "peak memory: %s in use, %s reserved\n",
                 oarlock::format_bytes(stats.peak_in_use_bytes).c_str(),
                 oarlock::format_bytes(stats.peak_reserved_bytes).c_str());
    if (tokens_ > 2) {
      std::fprintf(stderr, "driver allocations: %lu, of which %lu after the second token\n",
                   driver_allocations(), driver_allocations() - settled_allocations_);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  unsigned long driver_allocations() const {
    return device_.pool().stats().driver_allocations +
           device_.pool(oarlock::MemoryKind::host).stats().driver_allocations;
  }

  oarlock::Device device_;
  // On a terminal the text itself shows the progress.
  bool counts_ = isatty(STDERR_FILENO) != 0 && isatty(STDOUT_FILENO) == 0;
  Clock::time_point start_ = Clock::now(), first_, last_;
  int tokens_ = 0;
  unsigned long settled_allocations_ = 0;
};

void generate(const CommonOptions& options) {
  const oarlock::Device device = choose_device(options);
  Checkpoint checkpoint = options.model ? read_checkpoint(*options.model) : random_checkpoint();
  const Config config = checkpoint.config;
  const Tokenizer tokenizer(std::move(checkpoint.vocabulary));
  const std::string text = options.prompt.value_or(default_prompt);
  std::vector<int> prompt = tokenizer.encode(text);
  if (prompt.empty()) prompt = {config.end_of_text};  // which also starts every text
  const int prompt_length = static_cast<int>(prompt.size());
  check_length(prompt_length, options.tokens, config.context);

  std::fprintf(stderr, "loading %d layers on %s (%s); the prompt has %d tokens\n", config.layers,
               device.id().data(), device.info().name.c_str(), prompt_length);
  Report report(device);
  const oarlock::cpu::ThreadPool threads({.threads = options.threads});
  const oarlock::Context context(device, {.transfer_streams = 1, .streams = {.threads = threads}});
  const oarlock::Stream stream = context.compute();
  Model model(context, std::exchange(checkpoint, {}), prompt_length + options.tokens);

  print(options.ids ? numbers_of(prompt) : text);
  std::string pending_bytes;

  const oarlock::Buffer input = stream.allocate(prompt.size() * sizeof(int));
  stream.upload(input, prompt);
  for (int made = 0; made < options.tokens; ++made) {
    made == 0 ? model.start(input) : model.advance();
    std::array<int, 1> id{};
    stream.download(id, model.chosen());
    report.count_token(options.tokens);
    if (id[0] == config.end_of_text) break;
    if (!options.ids) pending_bytes += tokenizer.bytes().at(id[0]);
    print(options.ids ? ' ' + std::to_string(id[0]) : take_text(pending_bytes, false));
  }
  print(take_text(pending_bytes, true) + '\n');
  context.synchronize();
  report.finish();
}

}  // namespace
}  // namespace gpt2

int main(int count, char** words) {
  return examples::exit_status_of("gpt2", [&] {
    examples::CommonOptions options;
    parse_options(count, words, options);
    options.help ? examples::print(gpt2::usage) : gpt2::generate(options);
  });
}
