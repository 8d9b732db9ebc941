#pragma once

#include <oarlock/oarlock.hpp>

#include "checkpoint.hpp"
#include "kernels.hpp"

namespace gpt2 {

/// GPT-2 on one device, with the keys and values of one text.
class Model {
 public:
  /// Returns while the weights are still on their way. The text may grow to `positions` tokens.
  Model(const oarlock::Context& context, const Checkpoint& checkpoint, int positions);

  /// Appends `ids` to the text, and enqueues the choice of the next token. Both are of int.
  [[nodiscard]] oarlock::Buffer next_token(View ids);

 private:
  /// Two tensors that are used together.
  struct Weights {
    oarlock::Buffer weight, bias;
    oarlock::Event uploaded;
  };
  struct Block {
    Weights attention_norm, qkv, projection, mlp_norm, expansion, contraction;
    oarlock::Buffer cache;
  };
  enum class Finish { assign, gelu, add };

  [[nodiscard]] oarlock::Buffer allocate(int rows, int columns, std::string_view label) const;
  void normalize(View out, View x, const Weights& weights) const;
  void linear(View out, View x, const Weights& weights, Finish finish) const;
  void run_block(const Block& block, View x, int rows) const;

  Config config_;
  oarlock::Stream stream_;
  std::unique_ptr<Kernels> kernels_;
  oarlock::Buffer words_, positions_;
  oarlock::Event embeddings_uploaded_;
  std::vector<Block> blocks_;
  Weights final_norm_;
  int length_ = 0;
};

}  // namespace gpt2
