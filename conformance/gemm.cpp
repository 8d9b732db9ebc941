#include <bit>
#include <cmath>
#include <cstring>

#include "tools.hpp"

namespace oarlock::conformance {

namespace {

template <class T>
void put(std::uint8_t* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

/// The tests use only values that their type holds exactly, so results compare bit for bit.
void store(std::uint8_t* at, DataType type, double value) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  const std::uint32_t half = (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112U << 23)) >> 13;
  switch (type) {
    case DataType::f32:
      return put(at, bits);
    case DataType::f64:
      return put(at, value);
    case DataType::f16:
      return put<std::uint16_t>(at, value == 0 ? bits >> 16 : half);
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

struct Layout {
  bool transpose = false;
  std::int64_t padding = 0;  // elements after each stored row
  std::int64_t offset = 0;   // elements before the first
};

/// A matrix of small positive integers, on the host as numbers and on the device as stored.
class Operand {
 public:
  Operand(const Stream& stream, std::int64_t rows, std::int64_t columns, DataType type,
          Layout layout, unsigned seed)
      : values(rows * columns), columns_(columns), layout_(layout), element_(size_of(type)) {
    Random random(seed);
    for (double& value : values) value = 1 + random.below(3);
    if (layout.transpose) std::swap(rows, columns);
    stride_ = columns + layout.padding;
    matrix = {{}, rows, columns, type, layout.padding == 0 ? 0 : stride_, layout.transpose};
    // The view ends with the last element, not with the last row's padding.
    const std::size_t span = values.empty() ? 0 : ((rows - 1) * stride_ + columns) * element_;
    background_ = noise(layout.offset * element_ + span + 16, seed);
    buffer = buffer_of(stream, stored());
    matrix.data = buffer.slice(layout.offset * element_, span);
  }

  [[nodiscard]] Bytes stored() const {
    Bytes bytes = background_;
    for (std::int64_t index = 0, count = values.size(); index < count; ++index) {
      const std::int64_t row = index / columns_, column = index % columns_;
      const std::int64_t at = layout_.transpose ? column * stride_ + row : row * stride_ + column;
      store(&bytes[(layout_.offset + at) * element_], matrix.type, values[index]);
    }
    return bytes;
  }

  std::vector<double> values;
  Buffer buffer;
  Matrix matrix;

 private:
  std::int64_t columns_, stride_ = 0;
  Layout layout_;
  std::size_t element_;
  Bytes background_;
};

struct Product {
  std::int64_t m = 5, n = 7, k = 9;
  Layout c{}, a{}, b{};
  GemmOptions options{};
  DataType input = DataType::f32, output = input;
};

// Some chips multiply f32 only at reduced precision, and say so.
void multiply_f32(Action multiply) {
  const auto error = error_from(multiply);
  if (!error) return;
  if (std::string_view(error->what()).find("allow_reduced_precision") != std::string_view::npos) {
    skip(error->what());
  }
  throw Error(*error);
}

void check_product(Device device, const Product& product) {
  need(device, Feature::gemm);
  const std::int64_t m = product.m, n = product.n, k = product.k;
  const Stream stream(device);
  const Operand a(stream, m, k, product.input, product.a, 1);
  const Operand b(stream, k, n, product.input, product.b, 2);
  Operand c(stream, m, n, product.output, product.c, 3);
  const auto multiply = ATTEMPT(gemm(stream, c.matrix, a.matrix, b.matrix, product.options));
  if (product.input == DataType::f32) {
    multiply_f32(multiply);
  } else {
    skip_if_unsupported(multiply);
  }
  const double *left = a.values.data(), *right = b.values.data();
  for (std::int64_t at = 0; at < m * n; ++at) {
    double sum = 0;
    for (std::int64_t step = 0; step < k; ++step)
      sum += left[at / n * k + step] * right[step * n + at % n];
    c.values[at] = product.options.alpha * sum + product.options.beta * c.values[at];
  }
  check_holds(stream, c.buffer, c.stored());
}

void check_type(Device device, DataType input, DataType output) {
  check_product(device, {.m = 8, .n = 12, .k = 8, .input = input, .output = output});
  check_product(device, {.input = input, .output = output});  // odd sizes
  check_product(device, {.m = 4,
                         .n = 8,
                         .k = 12,
                         .a = {.transpose = true},
                         .b = {.padding = 4},
                         .options = {.alpha = 2, .beta = 1},
                         .input = input,
                         .output = output});
}

}  // namespace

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

PROMISE("gemm: f64, or a clean refusal") { check_type(device, DataType::f64, DataType::f64); }
PROMISE("gemm: f16, or a clean refusal") { check_type(device, DataType::f16, DataType::f16); }
PROMISE("gemm: bf16, or a clean refusal") { check_type(device, DataType::bf16, DataType::bf16); }
PROMISE("gemm: f16 into f32, or a clean refusal") {
  check_type(device, DataType::f16, DataType::f32);
}
PROMISE("gemm: i8 into i32, or a clean refusal") {
  check_type(device, DataType::i8, DataType::i32);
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
    multiply_f32(ATTEMPT(gemm(stream, {c, rows, side}, {a, rows, side}, {b, side, side})));
    check_holds(stream, c, contents(stream, a));
  }
}

PROMISE("gemm: a type or a device without it is refused at the call, and the stream goes on") {
  const Stream stream(device);
  const DataType type = has(device, Feature::gemm) ? DataType::i64 : DataType::f32;
  const Operand a(stream, 2, 2, type, {}, 1), c(stream, 2, 2, type, {}, 2);
  const auto error = error_from(ATTEMPT(gemm(stream, c.matrix, a.matrix, a.matrix)));
  if (!error && type == DataType::i64) skip("the device multiplies even i64");
  CHECK(error && error->code() == ErrorCode::unsupported);
  check_holds(stream, c.buffer, c.stored());
}

}  // namespace oarlock::conformance
