#pragma once

#include <oarlock/oarlock.hpp>

#include "checkpoint.hpp"

namespace gpt2 {

/// All that differs by device. A matrix has a row of f32 for each token, and a launch has a group
/// for each row. `length` is one int on the device, the position in the text of row 0, so that a
/// recorded step serves every position.
struct Kernels {
  /// (x, ids, words, positions, length): x[row] = words[ids[row]] + positions[length + row]
  oarlock::Kernel embed;
  /// (out, x, gain, bias, float epsilon)
  oarlock::Kernel layer_norm;
  /// (x, bias, int width, int gelu): x[row] += bias, and then GELU if asked.
  oarlock::Kernel add_bias;
  /// (cache, qkv, length): a row of `qkv` is a query, a key and a value. The last two go to the row
  /// of `cache` for its position.
  oarlock::Kernel remember;
  /// (out, qkv, cache, length): causal attention, with a group for each head of each row.
  oarlock::Kernel attend;
  /// (id, length, logits, int count, int rows): id is the index of the first greatest value, and
  /// the length grows by `rows`.
  oarlock::Kernel choose;

  /// The most threads that a group has work for.
  std::uint64_t lanes = 1;
};

/// For cpu and sim, whose tasks do the work themselves.
Kernels host_kernels(const Config& config);
/// For CUDA and OpenCL.
Kernels device_kernels(oarlock::Device device, const Config& config);

}  // namespace gpt2
