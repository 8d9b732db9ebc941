// Greedy text generation with GPT-2.
#include <getopt.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstring>

#include "model.hpp"
#include "tokenizer.hpp"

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

struct Options {
  std::string prompt = "Once upon a time";
  std::optional<std::string> device, model;
  int tokens = 32, threads = 0;
  bool random_weights = false, ids = false, help = false;
};

int count_in(const std::string& flag, std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error == std::errc{} && end == text.end() && count >= 0) return count;
  throw BadInput(flag + " takes a whole number from 0 up, not \"" + std::string(text) + '"');
}

Options parse_options(int count, char** words) {
  const option known[] = {{"prompt", required_argument, nullptr, 'p'},
                          {"tokens", required_argument, nullptr, 'n'},
                          {"device", required_argument, nullptr, 'd'},
                          {"threads", required_argument, nullptr, 't'},
                          {"model", required_argument, nullptr, 'm'},
                          {"random-weights", no_argument, nullptr, 'r'},
                          {"ids", no_argument, nullptr, 'i'},
                          {"help", no_argument, nullptr, 'h'},
                          {}};
  Options options;
  for (int letter = 0; (letter = getopt_long(count, words, "h", known, nullptr)) != -1;) {
    if (letter == '?') throw BadInput("--help lists the options");  // getopt has said what is wrong
    if (letter == 'p') options.prompt = optarg;
    if (letter == 'n') options.tokens = count_in("--tokens", optarg);
    if (letter == 'd') options.device = optarg;
    if (letter == 't') options.threads = count_in("--threads", optarg);
    if (letter == 'm') options.model = optarg;
    if (letter == 'r') options.random_weights = true;
    if (letter == 'i') options.ids = true;
    if (letter == 'h') options.help = true;
  }
  if (optind < count) {
    throw BadInput('"' + std::string(words[optind]) +
                   "\" is no option; quote the text of --prompt");
  }
  if (!options.help && options.random_weights == options.model.has_value()) {
    throw BadInput("give either --model FOLDER or --random-weights");
  }
  return options;
}

oarlock::Device choose_device(const Options& options) {
  try {
    return options.device ? oarlock::Device(*options.device) : oarlock::default_device();
  } catch (const oarlock::Error& error) {
    throw BadInput(error.what());
  }
}

void check_length(int prompt, int tokens, int context) {
  using std::to_string;
  if (prompt <= context && tokens <= context - prompt) return;
  throw BadInput("the prompt has " + to_string(prompt) + " tokens and --tokens is " +
                 to_string(tokens) + ", but the model's context length is " + to_string(context) +
                 "; shorten the prompt" +
                 (prompt < context ? ", or give --tokens " + to_string(context - prompt) : ""));
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::runtime_error(std::string("cannot write the text: ") + std::strerror(errno));
  }
}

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

void generate(const Options& options) {
  const oarlock::Device device = choose_device(options);
  Checkpoint checkpoint = options.model ? read_checkpoint(*options.model) : random_checkpoint();
  const Config config = checkpoint.config;
  const Tokenizer tokenizer(std::move(checkpoint.vocabulary), config);
  std::vector<int> prompt = tokenizer.encode(options.prompt);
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

  std::string numbers, pending_bytes;
  for (const int id : prompt) numbers += (numbers.empty() ? "" : " ") + std::to_string(id);
  print(options.ids ? numbers : options.prompt);

  const oarlock::Buffer input = stream.allocate(prompt.size() * sizeof(int));
  stream.upload(input, prompt);
  for (int made = 0; made < options.tokens; ++made) {
    made == 0 ? model.start(input) : model.advance();
    std::array<int, 1> id{};
    stream.download(id, model.chosen());
    report.count_token(options.tokens);
    if (id[0] == config.end_of_text) break;
    if (!options.ids) pending_bytes += tokenizer.bytes_of(id[0]);
    print(options.ids ? ' ' + std::to_string(id[0]) : take_text(pending_bytes, false));
  }
  print(take_text(pending_bytes, true) + '\n');
  context.synchronize();
  report.finish();
}

}  // namespace
}  // namespace gpt2

int main(int count, char** words) {
  try {
    const gpt2::Options options = gpt2::parse_options(count, words);
    options.help ? gpt2::print(gpt2::usage) : gpt2::generate(options);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpt2: %s\n", error.what());
    return dynamic_cast<const gpt2::BadInput*>(&error) != nullptr ? 2 : 1;
  }
}
