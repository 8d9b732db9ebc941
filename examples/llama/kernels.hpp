#pragma once

#include <oarlock/oarlock.hpp>

#include "checkpoint.hpp"

namespace llama {

/// A page of the cache holds the keys and values of this many positions, for every layer.
inline constexpr int page_tokens = 16;

/// One token of a step. Every kernel reads these from the device, so that a recorded step serves
/// any requests at any positions.
struct Row {
  int token, position;
  int table;  ///< Where the numbers of its request's pages start in `tables`.
};

/// What the kernels are made for.
struct Layout {
  Config config;
  DataType type;  ///< Of the matrices and the cache.

  /// A page has a block of keys and then one of values for each key head of each layer. This is
  /// one block's elements, whose order is the kernels' own affair.
  [[nodiscard]] std::size_t block() const {
    return page_tokens * ((config.head_size + 15) / 16 * 16);
  }
  [[nodiscard]] std::size_t page() const { return 2 * block() * config.kv_heads * config.layers; }
  [[nodiscard]] std::size_t page_bytes() const { return page() * size_of(type); }
};

/// All that differs by device. A matrix has a row of f32 for each token, and a launch has a group
/// for each row. Only `out`, which gemm reads next, is of the weights' type if `narrow` is set.
struct Kernels {
  /// (change, rows, embeddings): change = embeddings[token]
  oarlock::Kernel embed;
  /// (out, x, change, gain, int first, int narrow): x += change, or x = change if it is the first,
  /// and out = x / sqrt(mean(x * x) + epsilon) * gain.
  oarlock::Kernel rms_norm;
  /// (cache, qkv, rows, tables, turns, int layer): stores each row's values, and its keys turned to
  /// their position. A row of `turns` has the cosines of that position's angles, then their sines.
  oarlock::Kernel remember;
  /// (out, cache, qkv, rows, tables, turns, int layer, int narrow): causal attention of the turned
  /// queries, with a group for each head of each row.
  oarlock::Kernel attend;
  /// (out, gate_and_up, int narrow): out = silu(gate) * up
  oarlock::Kernel activate;
  /// (ids, logits): the index of each row's first greatest value, or -1 if it has no number.
  oarlock::Kernel choose;

  /// The most threads that a group has work for.
  std::uint64_t lanes = 1;
};

/// For cpu and sim, whose tasks do the work themselves.
Kernels host_kernels(const Layout& layout);
/// For CUDA and OpenCL.
Kernels device_kernels(oarlock::Device device, const Layout& layout);

}  // namespace llama
