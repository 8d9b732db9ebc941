#pragma once

#include "common/folder.hpp"
#include "common/vocabulary.hpp"

namespace llama {

using namespace examples;
using oarlock::DataType;

inline constexpr int most_head_size = 1024;

struct Config {
  int layers, width, hidden, heads, kv_heads, head_size, context, vocabulary;
  float epsilon, rope_theta;
  int start_of_text;  ///< What an empty prompt becomes, or -1.
  std::vector<int> ends_of_text;

  /// A token's queries, keys and values, side by side.
  [[nodiscard]] int qkv_width() const { return (heads + 2 * kv_heads) * head_size; }
};

/// A weight of the model: one tensor, or several whose rows follow one another.
using Stack = std::vector<Tensor>;

template <class Weight>
struct Weights {
  struct Layer {
    Weight attention_gain, qkv, projection, mlp_gain, gate_and_up, down;
  };
  Weight embeddings, final_gain;
  std::optional<Weight> head;  ///< Empty if it is tied to the embeddings.
  std::vector<Layer> layers;

  /// The same weights in another form: convert(weight, is_matrix).
  template <class Convert>
  auto map(Convert convert) const {
    Weights<decltype(convert(embeddings, true))> to{
        convert(embeddings, true), convert(final_gain, false), {}, {}};
    if (head) to.head = convert(*head, true);
    for (const Layer& from : layers) {
      to.layers.push_back({convert(from.attention_gain, false), convert(from.qkv, true),
                           convert(from.projection, true), convert(from.mlp_gain, false),
                           convert(from.gate_and_up, true), convert(from.down, true)});
    }
    return to;
  }
};

struct Checkpoint {
  Config config;
  Vocabulary vocabulary;
  Weights<Stack> weights;
  DataType type;  ///< That of all the matrices, or f32 if they differ.
  /// One of these two holds the tensors' bytes.
  std::optional<TensorFiles> files;
  std::shared_ptr<const void> made;
};

/// Reads a folder in Hugging Face's layout. Throws BadInput.
Checkpoint read_checkpoint(const std::filesystem::path& folder);

/// A small model in bf16 with one token for each byte, the same on every machine.
Checkpoint random_checkpoint();

}  // namespace llama
