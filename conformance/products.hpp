// Products whose exact results are known, for the promises about gemm.
#pragma once

#include <optional>
#include <vector>

#include "tools.hpp"

namespace oarlock::conformance {

struct Types {
  DataType c = DataType::f32, a = c, b = a;
};

/// Every triple of types, and those that `gemm_support` offers. The second skips without gemm.
[[nodiscard]] std::vector<Types> all_types();
[[nodiscard]] std::vector<Types> supported_types(Device device);

/// Beside f32, which most promises use. They are two promises' worth, since a device may spend many
/// seconds on compiling the kernels of each.
[[nodiscard]] bool has_f64(Types types);
[[nodiscard]] bool is_narrow_or_integer(Types types);

/// Where the matrices of a batch lie.
enum class Spacing {
  in_turn,       ///< One after another.
  apart,         ///< With a gap after each.
  side_by_side,  ///< Within each row, as attention's heads are.
  overlapping,   ///< Each starts an element after the last.
  shared,        ///< One serves all.
};

struct Layout {
  bool transpose = false;
  std::int64_t padding = 0;  // elements after each stored row
  std::int64_t offset = 0;   // elements before the first
  Spacing spacing = Spacing::in_turn;
};

/// Matrices on the host, as numbers and as they are stored, with noise in every gap. They hold only
/// values that their type has exactly, so results compare bit for bit.
class Operand {
 public:
  /// Every element is `value`, or else 1, 2 or 3. The shape is the one after any transpose.
  Operand(std::int64_t batch, std::int64_t rows, std::int64_t columns, DataType type, Layout layout,
          unsigned seed, std::optional<double> value = {});

  [[nodiscard]] double& at(std::int64_t index, std::int64_t row, std::int64_t column) {
    return values_[place_of(index, row, column)];
  }
  [[nodiscard]] Bytes stored() const;
  /// Sets `buffer` and `matrix.data`.
  void upload(const Stream& stream);

  Buffer buffer;
  Matrix matrix;

 private:
  [[nodiscard]] std::int64_t place_of(std::int64_t index, std::int64_t row,
                                      std::int64_t column) const;

  std::int64_t offset_, row_stride_ = 0, batch_stride_ = 0;
  unsigned seed_;
  std::vector<double> values_;  // from the first element to the last, gaps included
};

struct Product {
  std::int64_t batch = 1, m = 5, n = 7, k = 9;
  Layout c{}, a{}, b{};
  GemmOptions options{};
  Types types{};
  std::optional<double> every_a{}, every_b{};
};

/// Calls gemm. Gives the refusal of a device that has these types only at reduced precision.
[[nodiscard]] std::optional<Error> try_gemm(const Stream& stream, Matrix c, Matrix a, Matrix b,
                                            GemmOptions options = {});

/// Multiplies, and compares all of c's buffer. Whatever must not be read holds NaN. Skips if the
/// device has these types only at reduced precision.
void check_product(Device device, const Product& product);
/// The same for each of the supported types that `wanted` accepts. Skips if there are none.
void check_in_each_type(Device device, Product product, bool (*wanted)(Types) = nullptr);

}  // namespace oarlock::conformance
