#pragma once

#include <oarlock/oarlock.hpp>
#include <optional>

#include "checkpoint.hpp"
#include "kernels.hpp"

namespace gpt2 {

using oarlock::View;

/// GPT-2 on one device, with the keys and values of one text.
class Model {
 public:
  /// Returns while the weights are still on their way. The text may grow to `positions` tokens.
  Model(const oarlock::Context& context, const Checkpoint& checkpoint, int positions);

  /// Starts the text with `ids`, which are of int, and enqueues the choice of the next token.
  void start(View ids);
  /// Appends the chosen token, and enqueues the choice of the next, as one replay.
  void advance();
  /// One int.
  [[nodiscard]] View chosen() const { return chosen_; }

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
  class Step;

  Config config_;
  oarlock::Stream stream_;
  Kernels kernels_;
  oarlock::Buffer words_, positions_;
  oarlock::Event embeddings_uploaded_;
  std::vector<Block> blocks_;
  Weights final_norm_;
  oarlock::Buffer chosen_, length_;
  std::optional<oarlock::Graph> decode_;
};

}  // namespace gpt2
