#include "multiply.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "base/half.hpp"

namespace oarlock::backend::sim {
namespace {

constexpr std::int64_t block = 32;

template <class Sum>
using Block = Sum[block][block];

template <class Sum, class Element>
void load_block_of(Block<Sum>& to, const HostMatrix& from, std::int64_t rows,
                   std::int64_t columns) {
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) {
      Element element;
      std::memcpy(&element, from.at(i, j), sizeof element);
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number
      to[i][j] = static_cast<Sum>(base::widen(element));
    }
  }
}

/// Calls body(Element{}) with the C++ type of `type`, which is one that is summed in `Sum`.
template <class Sum, class Body>
void with_element(DataType type, Body body) {
  if constexpr (std::is_same_v<Sum, float>) {
    if (type == DataType::f16) return body(base::F16{});
    if (type == DataType::bf16) return body(base::Bf16{});
  } else if constexpr (std::is_integral_v<Sum>) {
    if (type == DataType::i8) return body(std::int8_t{});
  }
  body(Sum{});
}

template <class Sum>
void load_block(Block<Sum>& to, const HostMatrix& from, std::int64_t rows, std::int64_t columns) {
  with_element<Sum>(from.type, [&]<class Element>(Element) {
    load_block_of<Sum, Element>(to, from, rows, columns);
  });
}

/// Whole rows of `b`, so that the compiler can keep one of sums in vector registers.
template <class Sum, class Total>
void accumulate(Block<Total>& totals, const Block<Sum>& a, const Block<Sum>& b, std::int64_t rows,
                std::int64_t depth) {
  for (std::int64_t i = 0; i < rows; ++i) {
    Sum row[block] = {};
    for (std::int64_t p = 0; p < depth; ++p) {
#pragma GCC unroll 8
      for (std::int64_t j = 0; j < block; ++j) row[j] += a[i][p] * b[p][j];
    }
    for (std::int64_t j = 0; j < block; ++j) totals[i][j] += row[j];
  }
}

template <class Sum>
Sum as_factor(double value) {
  if constexpr (std::is_integral_v<Sum>) {
    return static_cast<Sum>(static_cast<std::int32_t>(value));
  } else {
    return static_cast<Sum>(value);
  }
}

/// Short sums are gathered in a `Total`, so that a long one loses nothing.
template <class Sum, class Total>
void multiply_block(const HostProduct& product) {
  Block<Sum> a, b{}, c;
  Block<Total> totals{};
  product.for_each_piece({block, block, block}, [&](const HostProduct& piece) {
    load_block<Sum>(a, piece.a, piece.m, piece.k);
    load_block<Sum>(b, piece.b, piece.k, piece.n);
    accumulate<Sum, Total>(totals, a, b, piece.m, piece.k);
  });
  const Sum alpha = as_factor<Sum>(product.alpha), beta = as_factor<Sum>(product.beta);
  if (product.beta != 0) load_block<Sum>(c, product.c, product.m, product.n);
  with_element<Sum>(product.c.type, [&]<class Element>(Element) {
    for (std::int64_t i = 0; i < product.m; ++i) {
      for (std::int64_t j = 0; j < product.n; ++j) {
        Sum value = alpha * static_cast<Sum>(totals[i][j]);
        if (product.beta != 0) value += beta * c[i][j];
        const auto result = base::narrow<Element>(value);
        std::memcpy(product.c.at(i, j), &result, sizeof result);
      }
    }
  });
}

}  // namespace

void multiply(const HostProduct& product) {
  const DataType sum = product.types().sum();
  // Integer sums are unsigned, so that they wrap as they do on hardware.
  product.for_each_piece({block, block, product.k},
                         sum == DataType::f32   ? multiply_block<float, double>
                         : sum == DataType::f64 ? multiply_block<double, double>
                                                : multiply_block<std::uint32_t, std::uint32_t>);
}

}  // namespace oarlock::backend::sim
