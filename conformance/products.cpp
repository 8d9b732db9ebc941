#include "products.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace oarlock::conformance {

namespace {

template <class T>
void put(std::uint8_t* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

void store(std::uint8_t* at, DataType type, double value) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  const std::uint32_t half = (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112U << 23)) >> 13;
  switch (type) {
    case DataType::f32:
      return put(at, bits);
    case DataType::f64:
      return put(at, value);
    case DataType::f16:
      return put<std::uint16_t>(at, value == 0 || std::isnan(value) ? bits >> 16 : half);
    case DataType::bf16:
      return put<std::uint16_t>(at, bits >> 16);
    case DataType::i8:
    case DataType::u8:
      return put<std::uint8_t>(at, std::lround(value));
    case DataType::i32:
      return put<std::int32_t>(at, std::lround(value));
    case DataType::i64:
      return put<std::int64_t>(at, std::lround(value));
  }
}

std::optional<double> nan_in(DataType type) {
  const bool has_one = type == DataType::f32 || type == DataType::f64 || type == DataType::f16 ||
                       type == DataType::bf16;
  return has_one ? std::optional<double>(NAN) : std::nullopt;
}

std::string text_of(const Product& product) {
  std::string text = describe(product.batch) + " of " + describe(product.m) + " by " +
                     describe(product.n) + " by " + describe(product.k);
  for (const DataType type : {product.types.c, product.types.a, product.types.b}) {
    text.append(", ").append(to_string(type));
  }
  return text + ", alpha " + describe(product.options.alpha) + ", beta " +
         describe(product.options.beta);
}

void add_up(const Product& product, Operand& c, Operand& a, Operand& b) {
  const double alpha = product.options.alpha, beta = product.options.beta;
  const std::int64_t k = alpha != 0 ? product.k : 0;
  std::vector<double> columns(product.n * k), row(k);
  for (std::int64_t index = 0; index < product.batch; ++index) {
    for (std::int64_t at = 0; at < product.n * k; ++at) columns[at] = b.at(index, at % k, at / k);
    for (std::int64_t i = 0; i < product.m; ++i) {
      for (std::int64_t step = 0; step < k; ++step) row[step] = a.at(index, i, step);
      for (std::int64_t j = 0; j < product.n; ++j) {
        const double *left = row.data(), *right = columns.data() + j * k;
        double sum = 0;
        for (std::int64_t step = 0; step < k; ++step) sum += left[step] * right[step];
        double& result = c.at(index, i, j);
        result = alpha * sum + (beta != 0 ? beta * result : 0);
      }
    }
  }
}

std::optional<Error> try_product(Device device, const Product& product) {
  const Types types = product.types;
  const bool reads_inputs = product.options.alpha != 0, reads_c = product.options.beta != 0;
  Operand a(product.batch, product.m, product.k, types.a, product.a, 1,
            reads_inputs ? product.every_a : nan_in(types.a));
  Operand b(product.batch, product.k, product.n, types.b, product.b, 2,
            reads_inputs ? product.every_b : nan_in(types.b));
  Operand c(product.batch, product.m, product.n, types.c, product.c, 3,
            reads_c ? std::nullopt : nan_in(types.c));
  const Stream stream(device);
  for (Operand* side : {&a, &b, &c}) side->upload(stream);
  if (auto refusal = try_gemm(stream, c.matrix, a.matrix, b.matrix, product.options))
    return refusal;
  add_up(product, c, a, b);
  const Bytes actual = contents(stream, c.buffer), expected = c.stored();
  const auto at = std::ranges::mismatch(actual, expected).in1 - actual.begin();
  if (actual == expected) return std::nullopt;
  fail(text_of(product) + ": byte " + describe(at) + " of c's buffer is " + describe(actual[at]) +
       ", not " + describe(expected[at]));
}

}  // namespace

std::vector<Types> all_types() {
  using enum DataType;
  const auto each = {f32, f64, f16, bf16, i8, u8, i32, i64};
  std::vector<Types> all;
  for (const DataType c : each) {
    for (const DataType a : each) {
      for (const DataType b : each) all.push_back({c, a, b});
    }
  }
  return all;
}

std::vector<Types> supported_types(Device device) {
  need(device, Feature::gemm);
  std::vector<Types> supported = all_types();
  std::erase_if(supported, [&](Types types) {
    return gemm_support(device, types.c, types.a, types.b) == Support::none;
  });
  return supported;
}

bool has_f64(Types types) {
  return types.c == DataType::f64 || types.a == DataType::f64 || types.b == DataType::f64;
}

bool is_narrow_or_integer(Types types) {
  return !has_f64(types) &&
         (types.c != DataType::f32 || types.a != DataType::f32 || types.b != DataType::f32);
}

Operand::Operand(std::int64_t batch, std::int64_t rows, std::int64_t columns, DataType type,
                 Layout layout, unsigned seed, std::optional<double> value)
    : offset_(layout.offset), seed_(seed) {
  if (layout.transpose) std::swap(rows, columns);
  if (layout.spacing == Spacing::shared) batch = 1;
  const bool side_by_side = layout.spacing == Spacing::side_by_side;
  row_stride_ = (side_by_side ? batch : 1) * columns + layout.padding;
  batch_stride_ = side_by_side                             ? columns
                  : layout.spacing == Spacing::overlapping ? 1
                  : layout.spacing == Spacing::apart       ? rows * row_stride_ + 5
                                                           : rows * row_stride_;
  // Strides are left at 0 wherever that says the same.
  matrix = {.rows = rows,
            .columns = columns,
            .type = type,
            .row_stride = row_stride_ == columns ? 0 : row_stride_,
            .transpose = layout.transpose,
            .batch = batch,
            .batch_stride = layout.spacing == Spacing::in_turn ? 0 : batch_stride_};
  if (batch * rows * columns == 0) return;
  values_.resize((batch - 1) * batch_stride_ + (rows - 1) * row_stride_ + columns);
  Random random(seed);
  for (double& each : values_) each = value ? *value : 1 + random.below(3);
}

std::int64_t Operand::place_of(std::int64_t index, std::int64_t row, std::int64_t column) const {
  return (matrix.batch == 1 ? 0 : index * batch_stride_) +
         (matrix.transpose ? column * row_stride_ + row : row * row_stride_ + column);
}

Bytes Operand::stored() const {
  const std::size_t element = size_of(matrix.type);
  Bytes bytes = noise((offset_ + values_.size()) * element + 16, seed_);
  for (std::int64_t line = 0; line < matrix.batch * matrix.rows; ++line) {
    const std::int64_t start =
        line / matrix.rows * batch_stride_ + line % matrix.rows * row_stride_;
    for (std::int64_t at = start; at < start + matrix.columns; ++at) {
      store(&bytes[(offset_ + at) * element], matrix.type, values_[at]);
    }
  }
  return bytes;
}

void Operand::upload(const Stream& stream) {
  const std::size_t element = size_of(matrix.type);
  buffer = buffer_of(stream, stored());
  // The view ends with the last element, not with the last row's padding.
  matrix.data = buffer.slice(offset_ * element, values_.size() * element);
}

std::optional<Error> try_gemm(const Stream& stream, Matrix c, Matrix a, Matrix b,
                              GemmOptions options) {
  auto error = error_from(ATTEMPT(gemm(stream, c, a, b, options)));
  if (error && std::strstr(error->what(), "allow_reduced_precision") == nullptr)
    throw Error(*error);
  return error;
}

void check_product(Device device, const Product& product) {
  need(device, Feature::gemm);
  if (const auto refusal = try_product(device, product)) skip(refusal->what());
}

void check_in_each_type(Device device, Product product, bool (*wanted)(Types)) {
  bool checked = false;
  for (const Types types : supported_types(device)) {
    product.types = types;
    if ((wanted == nullptr || wanted(types)) && !try_product(device, product)) checked = true;
  }
  if (!checked) skip("the device multiplies no such types at full precision");
}

}  // namespace oarlock::conformance
