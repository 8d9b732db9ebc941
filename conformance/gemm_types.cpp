// Which types gemm takes, and how exactly it multiplies them.

#include "products.hpp"

namespace oarlock::conformance {

namespace {

bool is_16_bit(DataType type) { return type == DataType::f16 || type == DataType::bf16; }
bool has_16_bit_input(Types types) { return is_16_bit(types.a) || is_16_bit(types.b); }

void check_layouts(Device device, bool (*wanted)(Types)) {
  check_in_each_type(device, {.m = 8, .n = 12, .k = 8}, wanted);
  check_in_each_type(device, {}, wanted);  // odd sizes
  check_in_each_type(device, {.m = 1, .b = {.transpose = true, .offset = 1}}, wanted);
  check_in_each_type(device, {.n = 1, .c = {.padding = 1}}, wanted);
  check_in_each_type(device, {.c = {.transpose = true}}, wanted);
  check_in_each_type(device,
                     {.m = 4,
                      .n = 8,
                      .k = 12,
                      .a = {.transpose = true},
                      .b = {.padding = 4},
                      .options = {.alpha = 2, .beta = 1}},
                     wanted);
}

}  // namespace

PROMISE("gemm: it takes exactly the types that gemm_support offers, and each has a provider") {
  const Stream stream(device);
  const Bytes zeros(4 * sizeof(double));
  const Buffer input = buffer_of(stream, zeros), output = buffer_of(stream, zeros);
  bool offers_any = false;
  for (const Types types : all_types()) {
    const bool offered = gemm_support(device, types.c, types.a, types.b) != Support::none;
    offers_any |= offered;
    CHECK_EQ(gemm_provider(device, types.c, types.a, types.b).empty(), !offered);
    const auto multiply = ATTEMPT(gemm(stream, {output, 2, 2, types.c}, {input, 2, 2, types.a},
                                       {input, 2, 2, types.b}, {.allow_reduced_precision = true}));
    if (offered) {
      multiply();
    } else {
      check_fails(ErrorCode::unsupported, multiply);
    }
  }
  CHECK_EQ(offers_any, has(device, Feature::gemm));
  check_holds(stream, output, zeros);
}

PROMISE("gemm: a type or a device without it is refused at the call, and the stream goes on") {
  const DataType type = has(device, Feature::gemm) ? DataType::i64 : DataType::f32;
  if (gemm_support(device, type, type, type) != Support::none)
    skip("the device multiplies even i64");
  const Stream stream(device);
  Operand a(1, 2, 2, type, {}, 1), c(1, 2, 2, type, {}, 2);
  a.upload(stream);
  c.upload(stream);
  CHECK_FAILS(unsupported, gemm(stream, c.matrix, a.matrix, a.matrix));
  check_holds(stream, c.buffer, c.stored());
}

PROMISE("gemm: f64 is exact, in every layout") { check_layouts(device, has_f64); }

PROMISE("gemm: each narrow type and mix is exact, in every layout") {
  check_layouts(device, is_narrow_or_integer);
}

PROMISE("gemm: 16-bit floats in sizes that span several tiles") {
  for (const bool transpose : {false, true}) {
    // 28 products of up to 9 stay within bf16's whole numbers.
    for (const auto& [m, n] : {std::pair{67, 70}, {3, 70}, {70, 2}}) {
      check_in_each_type(device,
                         {.m = m, .n = n, .k = 28, .a = {transpose}, .b = {transpose, 1, 1}},
                         [](Types types) { return is_16_bit(types.b) && types.c == types.a; });
    }
  }
}

PROMISE("gemm: with an alpha of 0, a NaN in a or b does not reach c") {
  for (const double beta : {1, 3, 0}) {
    check_in_each_type(device, {.c = {.padding = 1}, .options = {.alpha = 0, .beta = beta}});
  }
}

PROMISE("gemm: 16-bit floats are summed in f32, so 4,096 ones give 4,096") {
  for (const Layout b : {Layout{}, Layout{.transpose = true, .padding = 1}}) {
    for (const std::int64_t m : {1, 5}) {
      check_in_each_type(device, {.m = m, .n = 5, .k = 4096, .b = b, .every_a = 1, .every_b = 1},
                         [](Types types) { return is_16_bit(types.a) && types.b == types.a; });
    }
  }
}

PROMISE("gemm: alpha is not rounded to a 16-bit float") {
  check_in_each_type(device,
                     {.k = 8, .options = {.alpha = 0x1p17}, .every_a = 0x1p-6, .every_b = 0x1p-6},
                     has_16_bit_input);
}

PROMISE("gemm: a result in f32 keeps what its 16-bit inputs could not") {
  constexpr double fine = 1 + 0x1p-7;  // its square needs 15 bits
  check_in_each_type(device, {.every_a = fine, .every_b = fine}, [](Types types) {
    return types.c == DataType::f32 && has_16_bit_input(types);
  });
}

PROMISE("gemm: f32 beside 16-bit weights is not rounded") {
  for (const std::int64_t m : {1, 17}) {
    check_in_each_type(device, {.m = m, .every_a = 1 + 0x1p-18, .every_b = 1}, [](Types types) {
      return types.c == DataType::f32 && types.a == DataType::f32 && is_16_bit(types.b);
    });
  }
}

PROMISE("gemm: i8 is exact at its extremes, and in sums that f32 cannot hold") {
  for (const double a : {-128, 127}) {
    for (const double b : {-128, 127}) {
      for (const std::int64_t m : {1, 17}) {
        check_in_each_type(
            device, {.m = m, .n = 8, .k = 1501, .options = {.beta = 1}, .every_a = a, .every_b = b},
            [](Types types) {
              return types.c == DataType::i32 && types.a == DataType::i8 && types.b == types.a;
            });
      }
    }
  }
}

}  // namespace oarlock::conformance
