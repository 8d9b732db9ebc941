#pragma once

#include "kernels.hpp"

namespace llama {

using oarlock::Buffer;
using oarlock::format_bytes;
using oarlock::Stream;
using oarlock::View;

/// The most requests in a decode step, and the most tokens of a prompt that are read at once.
inline constexpr int most_batch = 16, most_prompt_rows = 128;

enum class Precision {
  mixed,  ///< Activations are rounded only where the device needs that, or reads prompts faster.
  half,   ///< They are rounded to the weights' type for every product.
  full,   ///< Weights, cache and activations are f32.
};

/// What a run needs, as far as it is known before anything is on the device.
struct Plan {
  Plan(oarlock::Device device, const Checkpoint& checkpoint, Precision precision, int batch,
       int pages_per_request);

  Layout layout;
  int batch, table_entries;
  bool narrow_prompts, narrow_decode;
  /// If not 0, a decode step's products have this many rows, however few requests it has. A
  /// vendor's gemm orders its sums by the shape, so a text would otherwise depend on its
  /// neighbours.
  int fixed_rows;
  std::size_t weight_bytes = 0, activation_bytes = 0;
  std::size_t library_bytes = 0;  ///< What the vendor's gemm takes from the device's pool.
};

/// The tokens of one step, and the page tables of their requests, one after another.
struct Batch {
  std::vector<Row> rows;
  std::vector<std::int32_t> tables;
};

/// A Llama on one device. Its work goes to one stream, and touches only the batch's pages.
class Model {
 public:
  Model(Stream stream, const Plan& plan, const Checkpoint& checkpoint, bool uses_graphs);

  /// Takes all that later steps would ask the driver for.
  void warm_up(View cache);
  /// Stores the rows' keys and values in the cache.
  void read_prompt(View cache, const Batch& batch) const;
  /// The same for one row of each request. Returns the token that follows each.
  [[nodiscard]] std::vector<int> decode(View cache, const Batch& batch);

 private:
  class Pass;

  void load(const Checkpoint& checkpoint);
  /// The decode step for this many requests, which is recorded at its first use.
  const oarlock::Graph& graph_for(int rows, View cache);
  /// Returns the batch's pages.
  [[nodiscard]] oarlock::Blocks send(const Batch& batch) const;

  Stream stream_;
  Plan plan_;
  bool uses_graphs_;
  Kernels kernels_;
  oarlock::Pool activations_;
  std::vector<Buffer> slabs_;  // of weights
  Weights<View> weights_;
  std::vector<float> frequencies_;
  Buffer rows_, tables_, turns_, chosen_;
  std::map<int, oarlock::Graph> graphs_;  // by batch size
};

}  // namespace llama
