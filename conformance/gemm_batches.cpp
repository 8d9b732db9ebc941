// Batches of products.

#include "products.hpp"

namespace oarlock::conformance {

namespace {

constexpr Layout apart{.padding = 2, .offset = 3, .spacing = Spacing::apart};
constexpr Layout heads{.spacing = Spacing::side_by_side};
constexpr Layout shared{.spacing = Spacing::shared};
constexpr Layout overlapping{.spacing = Spacing::overlapping};

constexpr Layout transposed(Layout layout, bool transpose = true) {
  layout.transpose = transpose;
  return layout;
}

/// Once with c unread, and once adding to it.
void check_batch(Device device, Product product) {
  product.batch = 3;
  check_product(device, product);
  product.options = {.alpha = 2, .beta = -0.25};
  check_product(device, product);
}

/// Three good batches of three 2 by 2 matrices, for a test to spoil.
struct Batches {
  explicit Batches(Device device) : stream(device) { need(device, Feature::gemm); }

  /// The refusal must leave c as it was.
  [[nodiscard]] Message refusal(Matrix result, Matrix left, Matrix right) const {
    Message message = CHECK_FAILS(invalid_argument, gemm(stream, result, left, right));
    check_holds(stream, output, noise(kib));
    return message;
  }

  const Stream stream;
  const Buffer input = buffer_of(stream, Bytes(kib)), output = buffer_of(stream, noise(kib));
  const Matrix c{.data = output, .rows = 2, .columns = 2, .batch = 3};
  const Matrix a{.data = input, .rows = 2, .columns = 2, .batch = 3}, b = a;
};

Matrix as_batch(Matrix matrix, std::int64_t batch, std::int64_t batch_stride = 0) {
  matrix.batch = batch;
  matrix.batch_stride = batch_stride;
  return matrix;
}

void check_batch_in_each_type(Device device, bool (*wanted)(Types)) {
  check_in_each_type(device, {.batch = 3, .m = 4, .n = 8, .k = 12, .c = heads, .b = heads}, wanted);
  check_in_each_type(
      device, {.batch = 2, .c = apart, .a = transposed(heads), .options = {.alpha = 2, .beta = 1}},
      wanted);
}

}  // namespace

PROMISE("gemm: a batch, one after another or with gaps that are left alone") {
  check_batch(device, {});
  check_batch(device, {.c = apart, .a = apart, .b = apart});
  check_batch(device, {.c = {.spacing = Spacing::apart}});
}

PROMISE("gemm: a batch of heads, side by side in each row") {
  check_batch(device, {.a = heads, .b = transposed(heads)});
  check_batch(device, {.c = heads, .b = heads});
  check_batch(device, {.c = {false, 1, 2, Spacing::side_by_side}, .a = heads, .b = heads});
}

PROMISE("gemm: a batch of vectors, or of single elements") {
  check_batch(device, {.m = 1, .c = heads, .a = heads, .b = transposed(heads)});
  check_batch(device, {.n = 1, .c = heads});
  check_batch(device, {.m = 1, .n = 1, .k = 1, .b = apart});
}

PROMISE("gemm: one a or one b serves a whole batch") {
  check_batch(device, {.a = shared});
  check_batch(device, {.b = shared});
  check_batch(device, {.a = shared, .b = shared});
  check_batch(device, {.c = heads, .a = apart, .b = transposed(shared)});
  check_batch(device, {.m = 1, .c = apart, .a = heads, .b = shared});
}

PROMISE("gemm: in a batch, the matrices of a or b may overlap") {
  check_batch(device, {.a = overlapping, .b = overlapping});
  check_batch(device, {.m = 1, .a = overlapping, .b = shared});
}

PROMISE("gemm: a batch in every combination of transposes") {
  for (int bits = 1; bits < 8; ++bits) {
    const bool c = (bits & 4) != 0, a = (bits & 2) != 0, b = (bits & 1) != 0;
    check_batch(device, {.c = {c}, .a = {a}, .b = {b}});
    check_batch(device,
                {.c = transposed(heads, c), .a = transposed(apart, a), .b = transposed(heads, b)});
  }
}

PROMISE("gemm: a batch in whole tiles, with gaps between the matrices") {
  const Layout spaced{.offset = 4, .spacing = Spacing::apart};
  check_product(device,
                {.batch = 2, .m = 64, .n = 128, .k = 64, .c = spaced, .a = spaced, .b = spaced});
}

PROMISE("gemm: an empty batch is no work, and empty sums and an alpha of 0 only scale c") {
  check_product(device, {.batch = 0});
  check_product(device, {.batch = 0, .b = shared});
  check_batch(device, {.k = 0, .c = heads});
  for (const double beta : {1, 3, 0}) {
    check_product(device, {.batch = 3, .c = apart, .options = {.alpha = 0, .beta = beta}});
  }
}

PROMISE("gemm: a batch of f64") { check_batch_in_each_type(device, has_f64); }

PROMISE("gemm: a batch of each narrow type and mix") {
  check_batch_in_each_type(device, is_narrow_or_integer);
}

PROMISE("gemm: in a batch, c may lie between the matrices of a") {
  need(device, Feature::gemm);
  const Stream stream(device);
  const Buffer both = stream.allocate(8 * sizeof(float)), b = stream.allocate(2 * sizeof(float));
  std::vector<float> values{1, 2, -1, -1, 3, 4, -1, -1};
  stream.upload(both, values);
  stream.upload(b, std::vector<float>{10, 100});
  const Matrix a = as_batch({both, 2, 1}, 2, 4), c = as_batch({both.slice(8, 24), 2, 1}, 2, 4);
  if (const auto refusal = try_gemm(stream, c, a, as_batch({b, 1, 1}, 2))) skip(refusal->what());
  stream.download(values, both);
  CHECK(values == std::vector<float>{1, 2, 10, 20, 3, 4, 300, 400});
}

PROMISE("gemm: batch counts that disagree, or are negative, are refused") {
  const Batches good(device);
  good.refusal(good.c, as_batch(good.a, 2), good.b).naming("batch of 2").naming("c of 3");
  good.refusal(good.c, good.a, as_batch(good.b, 4)).naming("b of 4");
  good.refusal(as_batch(good.c, 1), good.a, good.b).naming("c of 1");
  good.refusal(as_batch(good.c, -3), good.a, good.b).naming("-3");
  good.refusal(good.c, as_batch(good.a, 3, -4), good.b).naming("-4");
}

PROMISE("gemm: a batch that runs past its view is refused, even if its size overflows") {
  const Batches good(device);
  Matrix short_by_one = good.b;
  short_by_one.data = good.input.slice(0, 11 * sizeof(float));
  good.refusal(good.c, good.a, short_by_one).naming("need 12").naming("has 11");
  good.refusal(as_batch(good.c, 3, 127), good.a, good.b).naming("127").naming("need 258");
  for (const std::int64_t huge : {INT64_MAX, std::int64_t{1} << 61, (std::int64_t{1} << 62) + 1}) {
    const std::string text = describe(huge);
    good.refusal(good.c, as_batch(good.a, 3, huge), good.b).naming(text);
    good.refusal(as_batch(good.c, huge), as_batch(good.a, 1), as_batch(good.b, 1)).naming(text);
  }
}

PROMISE("gemm: a batch whose results share an element is refused") {
  const Batches good(device);
  good.refusal(as_batch(good.c, 3, 3), good.a, good.b).naming("0 and 1").naming("stride of 3");
  Matrix wrapping = as_batch(good.c, 3, 2);  // a row has room for two heads and a half
  wrapping.row_stride = 5;
  good.refusal(wrapping, good.a, good.b).naming("0 and 2").naming("stride of 5");
}

PROMISE("gemm: a batch whose c overlaps a later matrix of a or b is refused") {
  const Batches good(device);
  // Elements 4, 24 and 44 on, against 0, 12 and 24 on.
  const Matrix c = as_batch({good.output.slice(16, 512), 2, 2}, 3, 20);
  const Matrix input = as_batch({good.output, 2, 2}, 3, 12);
  good.refusal(c, input, good.b).naming("overlaps a");
  good.refusal(c, good.a, input).naming("overlaps b");
}

}  // namespace oarlock::conformance
