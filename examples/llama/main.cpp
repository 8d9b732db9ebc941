// Serves greedy continuations from a Llama-architecture model.
#include <malloc.h>

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "budget.hpp"
#include "report.hpp"
#include "texts.hpp"

namespace llama {
namespace {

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
