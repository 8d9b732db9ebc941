#include "ops/gemm_operand.hpp"

#include "base/format.hpp"
#include "device/switches.hpp"

namespace oarlock::detail {
namespace {

Matrix with_strides(Matrix matrix, std::string_view name, std::int64_t element) {
  const std::int64_t stride = matrix.row_stride != 0 ? matrix.row_stride : matrix.columns;
  if (matrix.rows < 0 || matrix.columns < 0 || stride < matrix.columns ||
      stride > INT64_MAX / element) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} by {} with a row stride of {} is no matrix; sizes are not negative, and the "
               "stride is 0 or at least the columns",
               name, matrix.rows, matrix.columns, matrix.row_stride);
  }
  if (matrix.batch < 0 || matrix.batch_stride < 0) {
    base::fail(ErrorCode::invalid_argument,
               "{}: a batch of {} with a batch stride of {} is no batch; neither may be negative",
               name, matrix.batch, matrix.batch_stride);
  }
  matrix.row_stride = stride;
  if (matrix.batch <= 1) {
    matrix.batch_stride = 0;
  } else if (matrix.batch_stride == 0 &&
             __builtin_mul_overflow(matrix.rows, stride, &matrix.batch_stride)) {
    matrix.batch_stride = INT64_MAX;  // no view holds it
  }
  return matrix;
}

}  // namespace

GemmOperand::GemmOperand(Sink& stream, Claims& claims, const Matrix& given, std::string_view name,
                         bool write, SourceLine where)
    : element_(size_of(given.type)) {
  matrix = with_strides(given, name, static_cast<std::int64_t>(element_));
  const std::uint64_t rows = matrix.batch != 0 ? matrix.rows : 0;
  const std::uint64_t row_bytes = matrix.columns * element_, pitch = matrix.row_stride * element_;
  part_ = claims.add_rows({matrix.data, write, where}, name, rows, row_bytes, pitch);
  check_reachable(stream, claims.items().back(), Reach::library);
  extent_ = part_.extent();
  if (extent_ == 0) return;
  if (reinterpret_cast<std::uintptr_t>(part_.start.address()) % element_ != 0) {
    base::fail(ErrorCode::invalid_argument, "{}: offset {} is not aligned to its {}-byte elements",
               name, Internal::offset(matrix.data), element_);
  }
  if (matrix.batch == 1) return;

  const auto elements = checked_extent(matrix.batch, extent_ / element_, matrix.batch_stride);
  if (!elements || *elements > matrix.data.size() / element_) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} matrices of {} by {}, {} elements apart, need {} elements, but the view of "
               "{} has {}",
               name, matrix.batch, matrix.rows, matrix.columns, matrix.batch_stride,
               elements ? std::to_string(*elements) : "over 2^64", claims.items().back().describe(),
               matrix.data.size() / element_);
  }
  if (write) check_matrices_are_apart(name);
  extent_ = *elements * element_;
  cut_into_parts();
  const bool has_holes = claims.items().back().record().reservation != nullptr;
  claims.remove_last();
  // Nothing else looks at the gaps. The first two may be on when a graph is replayed.
  if (!checking() && !tracing() && stream.stand_in() == nullptr && !has_holes) {
    claims.add({matrix.data.slice(0, extent_), write, where}, name);
    return;
  }
  for (std::uint64_t index = 0; index < parts_; ++index) {
    claims.add_rows({matrix.data.slice(index * part_pitch_, part_.extent()), write, where}, name,
                    part_.count, part_.bytes, part_.pitch);
  }
}

void GemmOperand::check_matrices_are_apart(std::string_view name) const {
  const auto one_matrix = static_cast<std::int64_t>(part_.extent() / element_);
  for (std::int64_t index = 1; index < matrix.batch; ++index) {
    const std::int64_t offset = index * matrix.batch_stride;
    if (offset >= one_matrix) return;
    const std::int64_t column = offset % matrix.row_stride;
    if (column < matrix.columns || column + matrix.columns > matrix.row_stride) {
      base::fail(ErrorCode::invalid_argument,
                 "{}: matrices 0 and {} share elements, at {} by {} with a row stride of {} and a "
                 "batch stride of {}; put them one after another, or side by side within a row",
                 name, index, matrix.rows, matrix.columns, matrix.row_stride, matrix.batch_stride);
    }
  }
}

// The shorter stride goes inside a part, so that parts follow one another where they can.
void GemmOperand::cut_into_parts() noexcept {
  parts_ = matrix.batch;
  part_pitch_ = matrix.batch_stride * element_;
  if (part_.count == 1 || part_pitch_ < part_.pitch) {
    std::swap(parts_, part_.count);
    std::swap(part_pitch_, part_.pitch);
  }
  if (part_.pitch <= part_.bytes) {  // its rows touch, so they are one
    part_ = {part_.start, part_.extent(), std::exchange(parts_, 1), part_pitch_};
    if (part_.pitch <= part_.bytes) part_ = {part_.start, extent_, 1, extent_};
  } else if (part_pitch_ % part_.pitch == 0 && part_pitch_ / part_.pitch == part_.count) {
    part_.count *= std::exchange(parts_, 1);
  }
}

bool GemmOperand::rows_run_on() const noexcept {
  return !matrix.transpose && matrix.batch_stride != 0 &&
         (matrix.rows == 1 ? matrix.batch_stride >= matrix.columns
                           : matrix.batch_stride % matrix.rows == 0 &&
                                 matrix.batch_stride / matrix.rows == matrix.row_stride);
}

Span GemmOperand::part(std::uint64_t index) const noexcept {
  return {part_.start + index * part_pitch_, part_.bytes, part_.count, part_.pitch};
}

Span GemmOperand::hull(std::uint64_t first, std::uint64_t last) const noexcept {
  return {part(first).start, (last - first - 1) * part_pitch_ + part_.extent()};
}

bool GemmOperand::overlaps(const Span& span, std::uint64_t first,
                           std::uint64_t last) const noexcept {
  if (last - first == 1) return overlap(span, part(first));
  if (!overlap(span, hull(first, last))) return false;
  const std::uint64_t middle = first + (last - first) / 2;
  return overlaps(span, first, middle) || overlaps(span, middle, last);
}

bool GemmOperand::overlaps(const GemmOperand& other) const noexcept {
  if (!overlap(hull(0, parts_), other.hull(0, other.parts_))) return false;
  for (std::uint64_t index = 0; index < parts_; ++index) {
    if (other.overlaps(part(index), 0, other.parts_)) return true;
  }
  return false;
}

}  // namespace oarlock::detail
