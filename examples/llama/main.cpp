// Serves greedy continuations from a Llama-architecture model.
#include <malloc.h>

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "common/command_line.hpp"
#include "common/tokenizer.hpp"
#include "prompts.hpp"
#include "server.hpp"

namespace llama {
namespace {

using oarlock::format_bytes;

constexpr const char* usage = R"(usage: ./dev llama [OPTIONS]
Prints each prompt and its greedy continuation.

  --prompt TEXT     by default "Once upon a time"
  --prompts FILE    one request for each line that is not blank, up to 16 at a time
  --tokens N        how many to add to each, unless the model ends the text first; by default 32
  --device D        cpu, sim, opencl or cuda, as in cuda:1; by default the best one
  --threads N       for cpu and sim; by default one for each processor
  --model FOLDER    a Llama in Hugging Face's layout; by default SmolLM2-135M-Instruct is downloaded
  --memory SIZE     the device's budget for weights, activations and cache, as in 300MiB
  --cache-pages N   the most pages of 16 tokens on the device; by default what the budget leaves
  --no-graphs       enqueue each decode step anew, in place of replaying it
  --precision P     mixed, by default; half rounds all activations; full is f32 throughout
  --ignore-eos      go on where the model ends the text
  --random-weights  a small random model instead, to compare devices
  --ids             print the numbers of the tokens in place of their text
)";

struct Options : CommonOptions {
  std::optional<std::string> prompts;
  std::optional<std::uint64_t> memory;
  int cache_pages = INT32_MAX;
  Precision precision = Precision::mixed;
  bool graphs = true, ignores_eos = false;
};

Options options_in(int count, char** words) {
  Options options;
  const auto set_memory = [&](const char* text) {
    try {
      options.memory = oarlock::parse_bytes(text);
    } catch (const oarlock::Error& error) {
      throw BadInput(std::string("--memory: ") + error.what());
    }
  };
  const auto set_precision = [&](const std::string& name) {
    require(name == "mixed" || name == "half" || name == "full",
            "--precision takes mixed, half or full, not \"" + name + '"');
    options.precision = name == "half"   ? Precision::half
                        : name == "full" ? Precision::full
                                         : Precision::mixed;
  };
  parse_options(count, words, options,
                {{"prompts", true, [&](const char* file) { options.prompts = file; }},
                 {"memory", true, set_memory},
                 {"cache-pages", true,
                  [&](const char* text) { options.cache_pages = count_in("--cache-pages", text); }},
                 {"no-graphs", false, [&](const char*) { options.graphs = false; }},
                 {"precision", true, set_precision},
                 {"ignore-eos", false, [&](const char*) { options.ignores_eos = true; }}});
  require(!options.prompt || !options.prompts, "give either --prompt or --prompts");
  return options;
}

/// The requests, and their text on standard output, in the order of the prompts.
class Texts {
 public:
  Texts(const Options& options, Vocabulary vocabulary, const Config& config)
      : prompts_(options.prompts ? read_prompts(*options.prompts)
                                 : std::vector<Prompt>{{options.prompt.value_or(default_prompt)}}),
        as_ids_(options.ids) {
    const Tokenizer tokenizer(std::move(vocabulary));
    bytes_ = tokenizer.bytes();
    for (const auto& [text, origin] : prompts_) {
      try {
        require(text.size() <= bytes_.longest() * config.context,
                "the prompt has " + std::to_string(text.size()) +
                    " bytes, but the model's context length is " + std::to_string(config.context) +
                    " tokens; shorten the prompt");
        std::vector<int> ids = tokenizer.encode(text);
        if (ids.empty()) ids = {config.start_of_text};
        require(ids[0] >= 0,
                "the prompt has no tokens, and the model no bos_token_id; give some text");
        check_length(ids.size(), options.tokens, config.context);
        const int length = static_cast<int>(ids.size());
        requests.push_back({std::move(ids), length, length + options.tokens, options.tokens == 0});
      } catch (const BadInput& error) {
        throw BadInput(origin + error.what());
      }
    }
  }

  /// Prints what is new, up to the first request that has not finished.
  void print_news() {
    std::string text;
    for (; current_ < requests.size(); ++current_, printed_ = 0) {
      const Request& request = requests[current_];
      if (printed_ == 0) {
        printed_ = request.prompt_length;
        text += as_ids_ ? numbers_of({request.tokens.begin(), request.tokens.begin() + printed_})
                        : prompts_[current_].text;
      }
      for (; printed_ < std::ssize(request.tokens); ++printed_) {
        const int id = request.tokens[printed_];
        pending_bytes_ += as_ids_ ? ' ' + std::to_string(id) : bytes_.at(id);
      }
      text += take_text(pending_bytes_, request.finished);
      if (!request.finished) break;
      text += '\n';
    }
    if (!text.empty()) print(text);
  }

  std::vector<Request> requests;

 private:
  std::vector<Prompt> prompts_;
  bool as_ids_;
  TokenBytes bytes_;
  std::size_t current_ = 0;
  int printed_ = 0;  // of its tokens
  std::string pending_bytes_;
};

/// Shares out the device's memory, and refuses a budget that the longest request does not fit in.
class Budget {
 public:
  Budget(oarlock::Device device, const Options& options, const Plan& plan, int least_pages)
      : device_(device),
        page_bytes_(plan.layout.page_bytes()),
        library_bytes_(rounded(plan.library_bytes)),
        least_pages_(least_pages),
        limit_(options.memory) {
    require(options.cache_pages >= least_pages,
            "the longest request needs " + std::to_string(least_pages) +
                " pages, but --cache-pages is " + std::to_string(options.cache_pages));
    device.set_memory_limit(limit_);
    check(rounded(plan.weight_bytes) + rounded(plan.activation_bytes) + library_bytes_);
  }

  /// With `others` bytes of the device in use for all but the cache.
  void check(std::uint64_t others) const {
    const oarlock::MemoryInfo memory = device_.memory();
    const std::uint64_t has = memory.reserved_bytes + memory.available_bytes;
    const std::uint64_t cache = rounded(least_pages_ * page_bytes_), needs = others + cache;
    if (needs <= has) return;
    throw BadInput("the model needs " + format_bytes(others) + " and the longest request's cache " +
                   format_bytes(cache) + ", but " + std::string(device_.id()) +
                   " has a budget of " + format_bytes(has) + "; " +
                   (limit_ && *limit_ < needs
                        ? "give --memory " + std::to_string((needs + 0xfffff) >> 20) + "MiB or more"
                        : "ask for fewer --tokens, or use a smaller model"));
  }

  /// The most pages that there is room for now.
  [[nodiscard]] int pages() const {
    const oarlock::MemoryInfo memory = device_.memory();
    check(memory.reserved_bytes + library_bytes_);
    std::uint64_t room = (memory.available_bytes - library_bytes_) / unit_ * unit_;
    if (memory.page_bytes == 0) room = std::min(room, memory.max_allocation_bytes);
    return static_cast<int>(std::min<std::uint64_t>(room / page_bytes_, INT32_MAX));
  }

 private:
  [[nodiscard]] std::uint64_t rounded(std::uint64_t bytes) const {
    return (bytes + unit_ - 1) / unit_ * unit_;
  }

  oarlock::Device device_;
  std::uint64_t unit_ = std::max<std::uint64_t>(device_.memory().page_bytes, 2 << 20);
  std::size_t page_bytes_;
  std::uint64_t library_bytes_;
  int least_pages_;
  std::optional<std::uint64_t> limit_;
};

/// Measurements, on standard error.
class Report {
 public:
  Report(oarlock::Device device, const Cache& cache) : device_(device), cache_(cache) {}

  /// A step that gives any request its first token counts as reading prompts.
  void count(const Server::Step& step) {
    const Clock::time_point now = Clock::now();
    Phase& phase = step.prompt_tokens != 0 ? reading_ : decoding_;
    phase.tokens += step.prompt_tokens != 0 ? step.prompt_tokens : step.tokens;
    phase.seconds += std::chrono::duration<double>(now - std::exchange(last_, now)).count();
    steps_ += step.tokens != 0 ? 1 : 0;
    steps_beside_swaps_ += step.beside_a_swap ? 1 : 0;
  }

  void finish(const Plan& plan, int pages_swapped_out) const {
    for (const Phase& phase : {reading_, decoding_}) {
      if (phase.tokens == 0) continue;
      std::fprintf(stderr, "%s: %ld tokens at %.1f a second\n", phase.name, phase.tokens,
                   phase.tokens / phase.seconds);
    }
    std::fprintf(stderr, "weights: %s; cache: %s at the peak, in %d of %d pages\n",
                 format_bytes(plan.weight_bytes).c_str(),
                 format_bytes(cache_.peak_pages() * plan.layout.page_bytes()).c_str(),
                 cache_.peak_pages(), cache_.capacity());
    std::fprintf(stderr, "swapped out: %d pages; %ld of %ld decode steps ran beside a swap\n",
                 pages_swapped_out, steps_beside_swaps_, steps_);
    std::fprintf(stderr, "driver allocations after warm-up: %lu for the cache, and %lu others\n",
                 static_cast<unsigned long>(cache_.pool().stats().driver_allocations) - warm_cache_,
                 other_allocations() - warm_others_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Phase {
    const char* name;
    long tokens = 0;
    double seconds = 0;
  };

  [[nodiscard]] unsigned long other_allocations() const {
    unsigned long count = 0;
    for (const oarlock::Pool& pool : device_.pools()) {
      if (pool != cache_.pool()) count += pool.stats().driver_allocations;
    }
    return count;
  }

  oarlock::Device device_;
  const Cache& cache_;
  unsigned long warm_cache_ = cache_.pool().stats().driver_allocations,
                warm_others_ = other_allocations();
  Phase reading_{"reading prompts"}, decoding_{"decoding"};
  long steps_ = 0, steps_beside_swaps_ = 0;
  Clock::time_point last_ = Clock::now();
};

void serve(const Options& options) {
  const oarlock::Device device = choose_device(options);
  Checkpoint checkpoint = options.model ? read_checkpoint(*options.model) : random_checkpoint();
  const Config config = checkpoint.config;
  Texts texts(options, std::move(checkpoint.vocabulary), config);
  if (options.tokens == 0) return texts.print_news();
#ifdef __GLIBC__
  malloc_trim(0);  // the tokenizer's tables, which only encoding needed
#endif

  std::vector<int> pages;
  for (const Request& request : texts.requests) pages.push_back(request.most_pages());
  std::ranges::sort(pages, std::greater());
  pages.resize(std::min<std::size_t>(pages.size(), most_batch));
  const int batch = static_cast<int>(pages.size()), longest = pages[0];
  const int wanted = std::accumulate(pages.begin(), pages.end(), 0);
  const Plan plan(device, checkpoint, options.precision, batch, longest);
  const Budget budget(device, options, plan, longest);

  std::fprintf(stderr, "loading %d layers in %s on %s (%s)\n", config.layers,
               std::string(to_string(plan.layout.type)).c_str(), device.id().data(),
               device.info().name.c_str());
  const Stream compute(device, {.name = "compute",
                                .threads = oarlock::cpu::ThreadPool({.threads = options.threads})});
  Model model(compute, plan, std::exchange(checkpoint, {}), options.graphs);
  Cache cache(compute, plan.layout.page_bytes(),
              std::min({wanted, options.cache_pages, budget.pages()}));
  model.warm_up(cache.view());
  cache.open(wanted);
  if (cache.capacity() < longest) {
    budget.check(device.memory().reserved_bytes - cache.view().committed_bytes());
    throw BadInput("the longest request's cache is larger than one allocation of " +
                   std::string(device.id()) + " can be; ask for fewer --tokens");
  }

  Server server(model, cache, texts.requests, batch,
                options.ignores_eos ? std::vector<int>{} : config.ends_of_text);
  Report report(device, cache);
  for (texts.print_news(); !server.finished(); texts.print_news()) report.count(server.step());
  device.synchronize();
  report.finish(plan, server.pages_swapped_out());
}

}  // namespace
}  // namespace llama

int main(int count, char** words) {
  return examples::exit_status_of("llama", [&] {
    const llama::Options options = llama::options_in(count, words);
    options.help ? examples::print(llama::usage) : llama::serve(options);
  });
}
