#pragma once

#include <memory>
#include <oarlock/oarlock.hpp>

#include "checkpoint.hpp"

namespace gpt2 {

using oarlock::View;

template <class Element = float>
int count_of(View view) {
  return static_cast<int>(view.size() / sizeof(Element));
}

/// All that differs by device. Each call enqueues on one stream. A matrix has a row of f32 for each
/// token, and `first` is the position in the text of its row 0.
class Kernels {
 public:
  virtual ~Kernels() = default;

  /// x[row] = words[ids[row]] + positions[first + row]
  virtual void embed(View x, View ids, View words, View positions, int first) const = 0;
  /// Layer normalization.
  virtual void normalize(View out, View x, View gain, View bias) const = 0;
  /// x[row] += bias, and then GELU if asked.
  virtual void add_bias(View x, View bias, bool gelu) const = 0;
  /// Causal attention. A row of `qkv` starts with its query. The row of `cache` for each position
  /// holds its key and then its value.
  virtual void attend(View out, View qkv, View cache, int first) const = 0;
  /// The index of the first greatest value.
  virtual void argmax(View id, View logits) const = 0;
};

/// For cpu and sim, whose tasks do the work themselves.
std::unique_ptr<Kernels> host_kernels(const oarlock::Stream& stream, const Config& config);
/// For CUDA and OpenCL.
std::unique_ptr<Kernels> device_kernels(const oarlock::Stream& stream, const Config& config);

}  // namespace gpt2
