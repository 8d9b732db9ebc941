#pragma once

#include <cstdint>
#include <string_view>

#include <oarlock/gemm.hpp>

#include "command/sink.hpp"

namespace oarlock::detail {

/// One side of a gemm: a Matrix that has been checked against its memory, with no stride left at 0
/// but the batch stride of a single matrix.
class GemmOperand {
 public:
  /// Declares its bytes in `claims`. `name` is for messages.
  GemmOperand(Sink& stream, Claims& claims, const Matrix& given, std::string_view name, bool write,
              SourceLine where);

  [[nodiscard]] std::int64_t rows_as_used() const noexcept {
    return matrix.transpose ? matrix.columns : matrix.rows;
  }
  [[nodiscard]] std::int64_t columns_as_used() const noexcept {
    return matrix.transpose ? matrix.rows : matrix.columns;
  }
  [[nodiscard]] bool empty() const noexcept { return extent_ == 0; }
  /// Whether the batch is also one taller matrix.
  [[nodiscard]] bool rows_run_on() const noexcept;
  /// Where the matrix with this index starts.
  [[nodiscard]] Location start(std::int64_t index) const noexcept {
    return part_.start + static_cast<std::uint64_t>(index * matrix.batch_stride) * element_;
  }

  void relocate(const Relocation& moved) noexcept { part_.start = moved(part_.start); }

  /// Whether any byte is in both.
  [[nodiscard]] bool overlaps(const GemmOperand& other) const noexcept;

  Matrix matrix;

 private:
  void check_matrices_are_apart(std::string_view name) const;
  void cut_into_parts() noexcept;
  /// Parts [first, last), from the first byte to the last, gaps included.
  [[nodiscard]] Span hull(std::uint64_t first, std::uint64_t last) const noexcept;
  [[nodiscard]] Span part(std::uint64_t index) const noexcept;
  [[nodiscard]] bool overlaps(const Span& span, std::uint64_t first,
                              std::uint64_t last) const noexcept;

  std::uint64_t element_;
  std::uint64_t extent_ = 0;
  // Its bytes are exactly `parts_` copies of `part_`, each `part_pitch_` after the one before.
  Span part_;
  std::uint64_t parts_ = 1, part_pitch_ = 0;
};

}  // namespace oarlock::detail
