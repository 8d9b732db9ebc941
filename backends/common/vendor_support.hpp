#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <oarlock/backend.h>
#include <oarlock/error.hpp>

#include "base/dynamic_library.hpp"

// Small jobs that every backend over a vendor's library has.
namespace oarlock::backend {

struct StatusMeaning {
  int status;
  ErrorCode code;
  const char* text;
};

/// The row for `status`, or one that calls it unknown.
StatusMeaning meaning_of(std::span<const StatusMeaning> meanings, int status);

/// "call failed with status (meaning): detail".
[[noreturn]] void throw_status(const char* call, int status, const StatusMeaning& meaning,
                               std::string_view detail = {});

/// Throws ErrorCode::not_found if the first of `variables` that is set is blank or negative. The
/// vendor applies any other value itself.
void refuse_if_hidden(std::initializer_list<const char*> variables);

/// `below` under each of `variables` that is set.
std::vector<std::string> folders_under(std::initializer_list<const char*> variables,
                                       std::string_view below);

/// As DynamicLibrary::open, but a file in `folder` wins over all but the setting: libraries of two
/// SDKs do not mix.
base::DynamicLibrary open_beside(const std::string& folder, const base::LibrarySearch& search);

/// The leading numbers of "8.1.RC1"; unknown if there are none.
OarlockVersion parse_version(std::string_view text);

/// The text in a vendor's buffer, which may lack its null.
template <std::size_t Size>
std::string_view text_in(const char (&buffer)[Size]) {
  return {buffer, static_cast<std::size_t>(std::find(buffer, buffer + Size, '\0') - buffer)};
}

template <std::size_t Size>
void put_text(char (&field)[Size], std::string_view text) {
  field[text.copy(field, Size - 1)] = '\0';
}

/// The fewest bytes that repeat to give a fill's pattern.
std::uint32_t period_of(const void* pattern, std::uint32_t bytes);

/// Where lower numbers are more urgent.
constexpr int priority_between(int least_urgent, int most_urgent, OarlockPriority priority) {
  if (priority == OARLOCK_PRIORITY_NORMAL) return (least_urgent + most_urgent + 1) / 2;
  return priority == OARLOCK_PRIORITY_HIGH ? most_urgent : least_urgent;
}

inline std::int64_t nanoseconds_of(float milliseconds) {
  return static_cast<std::int64_t>(static_cast<double>(milliseconds) * 1e6);
}

/// One side of a gemm, as it is stored: a matrix, or a batch of them.
struct StoredMatrix {
  const OarlockMemory* memory;
  OarlockDataType type;
  std::int64_t rows, columns, row_stride, element_bytes;
  bool transpose;
  /// 1 and 0 for a single matrix, and for one that serves a whole batch.
  std::int64_t count = 1, batch_stride = 0;

  /// `matrix` has the given shape once any transpose is applied.
  StoredMatrix(const OarlockBackendMatrix* matrix, std::int64_t used_rows,
               std::int64_t used_columns);

  /// Whether rows, and matrices, follow one another with no gap.
  [[nodiscard]] bool dense() const {
    return row_stride == columns && (count == 1 || batch_stride == rows * columns);
  }
  /// From the first element to the last.
  [[nodiscard]] std::int64_t span_elements() const {
    return (count - 1) * batch_stride + (rows - 1) * row_stride + columns;
  }
  [[nodiscard]] std::int64_t span_bytes() const { return span_elements() * element_bytes; }

  /// Batch, rows and columns.
  struct Tensor {
    std::array<std::int64_t, 3> shape, strides;
  };
  /// With `turned`, the transpose: the same elements, with the last two axes swapped.
  [[nodiscard]] Tensor as_tensor(bool turned) const;
};

/// One product, or a batch of c.count.
struct StoredGemm {
  StoredMatrix c, a, b;
  std::int64_t m, n, k;
  double alpha, beta;
  bool allow_reduced_precision;

  explicit StoredGemm(const OarlockBackendGemm& gemm);
  explicit StoredGemm(const OarlockBackendGemmBatch& batch);

  [[nodiscard]] bool dense() const { return c.dense() && a.dense() && b.dense(); }
  [[nodiscard]] bool shares_an_input() const { return a.count != c.count || b.count != c.count; }
  [[nodiscard]] bool under_2gib() const;
  /// Throws ErrorCode::unsupported, naming `library`, if a matrix spans 2 GiB or more.
  void require_under_2gib(std::string_view library) const;
};

/// The types of a library whose gemm has one type for all three matrices. Both entries answer from
/// it, so they cannot disagree.
struct UniformGemm {
  const char* library;
  std::vector<OarlockDataType> types;

  bool describe(OarlockDataType c, OarlockDataType a, OarlockDataType b,
                OarlockBackendGemmInfo* info) const;
  /// Throws ErrorCode::unsupported for what `describe` declines.
  void require(const OarlockBackendGemm& gemm) const;
};

std::string_view name_of(OarlockDataType type);

/// Scratch memory that lasts until the operation's work ends.
OarlockMemory workspace_of(const OarlockWork* work, std::uint64_t bytes);

/// The stream's handle for `library`.
void* handle_of(const OarlockWork* work, const char* library);

}  // namespace oarlock::backend
