// The reference matrix product behind every vendor's gemm.
#pragma once

#include "fakes/engine/graph.hpp"
#include "fakes/engine/numbers.hpp"

#pragma GCC visibility push(default)
namespace fake {

/// Steps count elements.
struct Matrix {
  const void* data = nullptr;
  Type type = Type::f32;
  std::int64_t row_step = 0, column_step = 1, batch_step = 0;

  Matrix transposed(bool yes = true) const {
    return yes ? Matrix{data, type, column_step, row_step, batch_step} : *this;
  }
};

constexpr int tf32_bits = 10;

/// d = alpha a b + beta c, with a of m by k and b of k by n.
struct Gemm {
  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  double alpha = 1, beta = 0;
  Matrix a = {}, b = {}, c = {}, d = {};
  int input_bits = 0;        // if not 0, a and b are first rounded to so many bits of mantissa
  bool narrow_sums = false;  // partial sums are rounded to a's 16-bit type
  // A factor of 0 leaves its operands unread, unless these say otherwise. Then a NaN spreads.
  bool always_reads_ab = false, always_reads_c = false;
  Span workspace = {};  // scribbled on
};

/// Spoils a workspace's first and last byte.
void scribble_on(const Span& workspace);

/// Checks the operands against the queue's device and that no results share an element, and queues
/// the product.
Mark submit_gemm(Queue& queue, const Gemm& gemm);

/// A library handle that is bound to one device and keeps a queue.
struct QueueBinding : Object {
  void* queue = nullptr;
};

}  // namespace fake
#pragma GCC visibility pop
