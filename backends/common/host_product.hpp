#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <oarlock/backend.h>
#include <oarlock/feature.hpp>

#include "base/format.hpp"

// A gemm as the backends that compute it on the host see it.
namespace oarlock::backend {

/// Element (row, column) lies row * row_step + column * column_step bytes after `data`. One of the
/// two steps is the size of an element.
struct HostMatrix {
  std::byte* data;
  DataType type;
  std::int64_t element_bytes, row_step, column_step;

  /// `row_stride` counts elements.
  static HostMatrix row_major(std::byte* data, DataType type, std::int64_t row_stride) {
    const auto element = static_cast<std::int64_t>(size_of(type));
    return {data, type, element, row_stride * element, element};
  }

  [[nodiscard]] std::byte* at(std::int64_t row, std::int64_t column) const {
    return data + row * row_step + column * column_step;
  }
  [[nodiscard]] HostMatrix from(std::int64_t row, std::int64_t column) const {
    return {at(row, column), type, element_bytes, row_step, column_step};
  }
  [[nodiscard]] HostMatrix transposed() const {
    return {data, type, element_bytes, column_step, row_step};
  }
  [[nodiscard]] bool rows_are_contiguous() const { return column_step == element_bytes; }
};

/// Between two layouts of one type.
inline void copy_elements(const HostMatrix& to, const HostMatrix& from, std::int64_t rows,
                          std::int64_t columns) {
  const auto copy = [=]<std::size_t Bytes>() {
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t row = 0; row < rows; ++row) {
        std::memcpy(to.at(row, column), from.at(row, column), Bytes);
      }
    }
  };
  switch (from.element_bytes) {
    case 1:
      return copy.operator()<1>();
    case 2:
      return copy.operator()<2>();
    case 4:
      return copy.operator()<4>();
    default:
      return copy.operator()<8>();
  }
}

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t by) {
  return (value + by - 1) / by;
}

/// The size of the fewest equal pieces that cover `total`: a multiple of `multiple`, and at most
/// `most`, which is no less than that.
constexpr std::int64_t even_share(std::int64_t total, std::int64_t most,
                                  std::int64_t multiple = 1) {
  const std::int64_t units = divide_up(total, multiple);
  if (units * multiple <= most) return units * multiple;
  return divide_up(units, divide_up(units, most / multiple)) * multiple;
}

struct ProductShape {
  std::int64_t m, n, k;
};

struct ProductTypes {
  DataType c, a, b;

  /// Whether cpu and sim take them.
  [[nodiscard]] bool host_multiplies() const {
    using enum oarlock::DataType;
    const auto is_half = [](DataType type) { return type == f16 || type == bf16; };
    if (a != b) return c == f32 && ((a == f32 && is_half(b)) || (is_half(a) && b == f32));
    if (is_half(a)) return c == a || c == f32;
    return a == i8 ? c == i32 : (a == f32 || a == f64) && c == a;
  }
  /// Throws ErrorCode::unsupported unless they do.
  void require_host_multiplies() const {
    if (host_multiplies()) return;
    base::fail(ErrorCode::unsupported,
               "gemm cannot give {} from {} and {}; it takes f32, f64, f16 and bf16 to themselves, "
               "f16 and bf16 to f32, either with f32 to f32, and i8 to i32",
               to_string(c), to_string(a), to_string(b));
  }
  [[nodiscard]] DataType sum() const {
    return c == DataType::f64 || c == DataType::i32 ? c : DataType::f32;
  }
};

inline ProductTypes product_types(OarlockDataType c, OarlockDataType a, OarlockDataType b) {
  return {static_cast<DataType>(c), static_cast<DataType>(a), static_cast<DataType>(b)};
}

/// c (m by n) = alpha * a (m by k) * b (k by n) + beta * c.
struct HostProduct {
  HostMatrix c, a, b;
  std::int64_t m, n, k;
  double alpha, beta;

  [[nodiscard]] ProductTypes types() const { return {c.type, a.type, b.type}; }
  /// Whether the sums go straight into contiguous rows of c.
  [[nodiscard]] bool is_plain() const { return alpha == 1 && beta == 0 && c.rows_are_contiguous(); }

  /// The same work, stated for the transpose of c.
  [[nodiscard]] HostProduct transposed() const {
    return {c.transposed(), b.transposed(), a.transposed(), n, m, k, alpha, beta};
  }

  /// The piece that starts at `origin` and is at most `most`. Pieces further along k add to what
  /// the first one wrote.
  [[nodiscard]] HostProduct piece(ProductShape origin, ProductShape most) const {
    return {c.from(origin.m, origin.n),
            a.from(origin.m, origin.k),
            b.from(origin.k, origin.n),
            std::min(most.m, m - origin.m),
            std::min(most.n, n - origin.n),
            std::min(most.k, k - origin.k),
            alpha,
            origin.k == 0 ? beta : 1};
  }

  template <class Body>
  void for_each_piece(ProductShape most, Body&& body) const {
    for (std::int64_t column = 0; column < n; column += most.n) {
      for (std::int64_t row = 0; row < m; row += most.m) {
        for (std::int64_t inner = 0; inner < k; inner += most.k) {
          body(piece({row, column, inner}, most));
        }
      }
    }
  }
};

/// Products of one shape. Each starts these many bytes after the one before.
struct HostBatch {
  HostProduct first;
  std::int64_t count = 1, c_step = 0, a_step = 0, b_step = 0;

  /// At most `most` of them, from the one with this index.
  [[nodiscard]] HostBatch from(std::int64_t index, std::int64_t most) const {
    HostBatch run{first, std::min(most, count - index), c_step, a_step, b_step};
    run.first.c.data += index * c_step;
    run.first.a.data += index * a_step;
    run.first.b.data += index * b_step;
    return run;
  }
  [[nodiscard]] HostBatch transposed() const {
    return {first.transposed(), count, c_step, b_step, a_step};
  }
};

inline HostProduct host_product(const OarlockBackendGemm& gemm, std::byte* c, std::byte* a,
                                std::byte* b) {
  const auto matrix = [](const OarlockBackendMatrix* stored, std::byte* data) {
    const HostMatrix plain =
        HostMatrix::row_major(data, static_cast<DataType>(stored->type), stored->row_stride);
    return stored->transpose != 0 ? plain.transposed() : plain;
  };
  return {matrix(gemm.c, c), matrix(gemm.a, a), matrix(gemm.b, b), gemm.m, gemm.n, gemm.k,
          gemm.alpha,        gemm.beta};
}

}  // namespace oarlock::backend
