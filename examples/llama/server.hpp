#pragma once

#include <list>

#include "cache.hpp"
#include "model.hpp"

namespace llama {

constexpr int pages_for(int positions) { return (positions + page_tokens - 1) / page_tokens; }

struct Request {
  std::vector<int> tokens;  ///< The prompt's, and then those that the model has added.
  int prompt_length = 0, most_length = 0;
  bool finished = false;

  /// The last token is never read, so it has no place in the cache.
  [[nodiscard]] int most_pages() const { return pages_for(most_length - 1); }
};

/// Continuous batching: between any two steps, a request that has ended leaves and the next joins.
/// When the pages run out, the youngest request is swapped out until there is room again.
class Server {
 public:
  struct Step {
    int tokens = 0;
    int prompt_tokens = 0;  ///< Of the requests that got their first token.
    bool beside_a_swap = false;
  };

  /// Each request must fit in the cache by itself.
  Server(Model& model, Cache& cache, std::span<Request> requests, int batch,
         std::vector<int> ends_of_text);

  [[nodiscard]] bool finished() const { return waiting_.empty() && active_.empty(); }
  /// Adds a token to each request that can go on, or waits for a swap if none can.
  Step step();

  [[nodiscard]] int pages_swapped_out() const { return pages_swapped_out_; }

 private:
  struct Active {
    Request* request;
    Pages pages{};
    bool on_device = true;  // or on its way there
    std::optional<Cache::Swap> swap{};

    [[nodiscard]] bool running() const { return on_device && !swap; }
    [[nodiscard]] int lacking() const;
  };

  void end_swaps(bool wait);
  [[nodiscard]] bool make_room();
  void let_in();
  void read_prompt(const Active& active) const;

  Model& model_;
  Cache& cache_;
  std::span<Request> waiting_;
  std::size_t batch_;
  std::vector<int> ends_of_text_;
  std::list<Active> active_;  // oldest first
  int pages_swapped_out_ = 0;
};

}  // namespace llama
