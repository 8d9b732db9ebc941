// One product of f32.

#include <cmath>

#include "products.hpp"

namespace oarlock::conformance {

PROMISE("gemm: matrices, vectors and single elements") {
  check_product(device, {});
  check_product(device, {.m = 1});
  check_product(device, {.n = 1});
  check_product(device, {.k = 1});
  check_product(device, {.m = 1, .n = 1, .k = 1});
}

PROMISE("gemm: a vector result, with transposes, strides and offsets") {
  for (int bits = 0; bits < 4; ++bits) {
    const Layout a{(bits & 1) != 0, 2, 5}, b{(bits & 2) != 0, 6, 3};
    check_product(device, {.m = 1, .c = {false, 3, 1}, .a = a, .b = b, .options = {.beta = 2}});
    check_product(device, {.n = 1, .c = {false, bits % 3, 1}, .a = a, .b = b});
  }
}

PROMISE("gemm: every combination of transposes") {
  for (int bits = 1; bits < 8; ++bits) {
    check_product(device, {.c = {(bits & 4) != 0}, .a = {(bits & 2) != 0}, .b = {(bits & 1) != 0}});
  }
}

PROMISE("gemm: strides and offsets, leaving the gaps alone") {
  for (const bool transpose : {false, true}) {
    check_product(device, {.c = {false, 3, 1}, .a = {transpose, 2, 5}, .b = {!transpose, 6, 3}});
  }
}

PROMISE("gemm: alpha and beta") {
  check_product(device, {.options = {.alpha = -0.5, .beta = 0}});
  check_product(device, {.options = {.alpha = 1, .beta = 1}});
  check_product(device, {.options = {.alpha = 2, .beta = -0.25}});
  check_product(device, {.options = {.alpha = 0, .beta = 3}});
}

PROMISE("gemm: strides, transposes and beta together") {
  for (int bits = 0; bits < 8; ++bits) {
    check_product(device, {.c = {(bits & 4) != 0, 3, 1},
                           .a = {(bits & 2) != 0, 2, 5},
                           .b = {(bits & 1) != 0, bits % 3, 3},
                           .options = {.alpha = 2, .beta = -0.25}});
  }
}

PROMISE("gemm: large enough to be split, with ragged edges") {
  check_product(device, {.m = 193,
                         .n = 131,
                         .k = 97,
                         .b = {.transpose = true, .padding = 1},
                         .options = {.beta = 1}});
}

PROMISE("gemm: an empty result is no work, and an empty sum is zero") {
  check_product(device, {.m = 0});
  check_product(device, {.n = 0});
  check_product(device, {.k = 0, .c = {.padding = 2}});
  check_product(device, {.k = 0, .options = {.beta = 2}});
}

PROMISE("gemm: it keeps all of f32's precision, and does not read c when beta is 0") {
  need(device, Feature::gemm);
  constexpr std::int64_t side = 64;
  const Stream stream(device);
  const Buffer a = stream.allocate(side * side * 4), b = stream.allocate(a.size()),
               c = stream.allocate(a.size());
  std::vector<float> identity(side * side);
  for (std::int64_t at = 0; at < side; ++at) identity[at * side + at] = 1;
  stream.fill(a, 1 + 0x1p-20F);
  stream.upload(b, identity);
  for (const std::int64_t rows : {side, std::int64_t{1}}) {
    stream.fill(c.slice(0, rows * side * 4), NAN);
    const auto refusal = try_gemm(stream, {c, rows, side}, {a, rows, side}, {b, side, side});
    if (refusal) skip(refusal->what());
    check_holds(stream, c, contents(stream, a));
  }
}

}  // namespace oarlock::conformance
