// The vendors' rules for batches, strides, factors and sums in matrix products.
#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <set>
#include <vector>

#include "fakes/fixture.hpp"

namespace fakes_test::products {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using Values = std::vector<float>;
using Sizes = std::vector<std::int64_t>;

struct View {
  void* data;
  Sizes shape, strides;
};

class CublasBatches : public Fake {
 protected:
  struct Operand {
    void* data;
    int leading;
    long long stride;
  };

  CublasBatches() : Fake("cuda", "cuda/libcuda.so.1") {
    library.must("cuInit", 0);
    library.must("cuCtxSetCurrent", library.make("cuDevicePrimaryCtxRetain", 0));
    stream = library.make("cuStreamCreate", 1);
    handle = blas.make("cublasCreate_v2");
    blas.must("cublasSetStream_v2", handle, stream);
  }

  void* upload(const Values& values) {
    void* data = library.make("cuMemAlloc_v2", values.size() * 4);
    library.must("cuMemcpyHtoDAsync_v2", data, values.data(), values.size() * 4, stream);
    library.must("cuStreamSynchronize", stream);
    return data;
  }

  Values download(void* data, std::size_t count) {
    Values values(count);
    library.must("cuMemcpyDtoHAsync_v2", values.data(), data, count * 4, stream);
    library.must("cuStreamSynchronize", stream);
    return values;
  }

  // Matrices of 2 by 2.
  template <class Int = int>
  int multiply(Operand a, Operand b, Operand c, int count, bool i8 = false) {
    const float one = 1;
    const int integer_one = 1, zero = 0, in = i8 ? 3 : 0;
    const void* alpha = i8 ? static_cast<const void*>(&integer_one) : &one;
    return blas.call(
        sizeof(Int) == 8 ? "cublasGemmStridedBatchedEx_64" : "cublasGemmStridedBatchedEx", handle,
        0, 0, Int{2}, Int{2}, Int{2}, alpha, a.data, in, Int{a.leading}, a.stride, b.data, in,
        Int{b.leading}, b.stride, &zero, c.data, i8 ? 10 : 0, Int{c.leading}, c.stride, Int{count},
        i8 ? 72 : 68, -1);
  }

  Library blas{"cuda/libcublas.so.13"};
  void* stream;
  void* handle;
};

TEST_F(CublasBatches, BothWidthsInterleaveResults) {
  const Operand a = {upload({1, 2, 3, 4, 5, 6, 7, 8}), 2, 4};
  const Operand b = {upload({1, 0, 0, 1, 2, 0, 0, 2}), 2, 4};
  void *narrow = upload(Values(8)), *wide = upload(Values(8));
  ASSERT_EQ(multiply(a, b, {narrow, 4, 2}, 2), 0);
  ASSERT_EQ(multiply<std::int64_t>(a, b, {wide, 4, 2}, 2), 0);
  for (void* c : {narrow, wide}) {
    EXPECT_THAT(download(c, 8), ElementsAre(1, 2, 10, 12, 3, 4, 14, 16));
  }
  const Library older("cuda12/libcublas.so.12");
  EXPECT_EQ(older.has("cublasGemmStridedBatchedEx_64"), older.has("cublasGemmEx_64"));
}

TEST_F(CublasBatches, RefusesExactlyTheResultsThatShareAnElement) {
  const Operand in = {upload(Values(12)), 2, 4};
  void* c = upload(Values(64));
  for (int leading = 2; leading <= 7; ++leading) {
    for (int stride = 1; stride <= 10; ++stride) {
      std::set<int> elements;
      for (int i = 0; i < 12; ++i) elements.insert(i / 4 * stride + i / 2 % 2 * leading + i % 2);
      const bool shared = elements.size() < 12;
      EXPECT_EQ(multiply(in, in, {c, leading, stride}, 3) != 0, shared) << leading << " " << stride;
      EXPECT_EQ(take_violations().find("share an element") != std::string::npos, shared);
    }
  }
}

TEST_F(CublasBatches, AZeroStrideNeedsACountOfOne) {
  const Operand in = {upload(Values(8)), 2, 4}, c = {upload(Values(8)), 2, 4};
  const Operand fixed = {upload(Values(4)), 2, 0};
  EXPECT_EQ(multiply(fixed, fixed, {c.data, 2, 0}, 1), 0);
  const Operand cases[][3] = {{fixed, in, c}, {in, fixed, c}, {in, in, fixed}};
  for (const auto& [a, b, result] : cases) {
    EXPECT_EQ(multiply(a, b, result, 2), 7);
    EXPECT_THAT(take_violations(), HasSubstr("must not be 0"));
  }
}

TEST_F(CublasBatches, I8NeedsMultiplesOfFour) {
  char* data = static_cast<char*>(upload(Values(8)));
  const Operand in = {data, 4, 8}, c = {upload(Values(9)), 2, 5};
  EXPECT_EQ(multiply(in, in, c, 2, true), 0);
  EXPECT_EQ(multiply({data + 2, 4, 8}, in, c, 2, true), 15);
  EXPECT_EQ(multiply(in, {data, 2, 8}, c, 2, true), 15);
  EXPECT_EQ(take_violations(), "");
  EXPECT_EQ(multiply(in, {data, 4, 6}, c, 2, true), 15);
  EXPECT_THAT(take_violations(), HasSubstr("multiples of 4"));
}

class Aclnn : public Fake {
 protected:
  Aclnn() : Fake("ascend", "ascend/libascendcl.so") {
    library.call("aclInit", null);
    library.must("aclrtSetDevice", 0);
  }

  void* upload(const Values& values) {
    const std::size_t size = values.size() * 4;
    void* data = library.make("aclrtMalloc", size, 0);
    library.must("aclrtMemcpy", data, size, values.data(), size, 1);
    return data;
  }

  Values download(void* data, std::size_t count) {
    Values values(count);
    library.must("aclrtSynchronizeStream", null);
    library.must("aclrtMemcpy", values.data(), count * 4, data, count * 4, 2);
    return values;
  }

  void* tensor(const View& view, int type = 0) {
    const std::int64_t stored = 1024;
    return base.call<void*>("aclCreateTensor", view.shape.data(), view.shape.size(), type,
                            view.strides.data(), std::int64_t{0}, 2, &stored, std::size_t{1},
                            view.data);
  }

  void* scalar(float value) { return base.call<void*>("aclCreateScalar", &value, 0); }

  // Both phases.
  template <class... Arguments>
  int run(const std::string& name, Arguments... arguments) {
    void* executor = nullptr;
    const int status =
        operators.call((name + "GetWorkspaceSize").c_str(), arguments..., &needed, &executor);
    if (status != 0) return status;
    void* workspace = needed != 0 ? library.make("aclrtMalloc", needed, 0) : nullptr;
    return operators.call(name.c_str(), workspace, needed, executor, null);
  }

  int add(const char* name, const View& c, const View& a, const View& b, float beta, float alpha) {
    return run(name, tensor(c), tensor(a), tensor(b), scalar(beta), scalar(alpha), std::int8_t{0});
  }

  int baddbmm(const View& c, const View& a, const View& b, const View& result) {
    return run("aclnnBaddbmm", tensor(c), tensor(a), tensor(b), scalar(1), scalar(1),
               tensor(result), std::int8_t{0});
  }

  // alpha a + beta c, through Addmm for rank 2 and Baddbmm for rank 3.
  float combine(int rank, float alpha, float a, float beta, float c) {
    const auto single = [&](float value) {
      return View{upload({value}), Sizes(rank, 1), Sizes(rank, 1)};
    };
    const View result = single(c);
    const char* name = rank == 2 ? "aclnnInplaceAddmm" : "aclnnInplaceBaddbmm";
    EXPECT_EQ(add(name, result, single(a), single(1), beta, alpha), 0);
    return download(result.data, 1)[0];
  }

  View batch_of(const Values& values) {
    return {upload(values), {static_cast<std::int64_t>(values.size()), 1, 1}, {1, 1, 1}};
  }

  Library base{"ascend/libnnopbase.so"}, operators{"ascend/libopapi_nn.so"};
  std::uint64_t needed = 0;
};

TEST_F(Aclnn, ATinyBetaLeavesCUnreadOnlyInNewReleases) {
  for (const int rank : {2, 3}) {
    EXPECT_EQ(combine(rank, 1, 3, 0, NAN), 3);
    EXPECT_EQ(combine(rank, 1, 3, -FLT_EPSILON, NAN), 3);
    EXPECT_THAT(combine(rank, 1, 3, 2 * FLT_EPSILON, NAN), IsNan());
  }
  operators = Library("ascend8/libopapi.so");
  for (const int rank : {2, 3}) {
    EXPECT_THAT(combine(rank, 1, 3, 0, NAN), IsNan());
    EXPECT_EQ(combine(rank, 1, 3, 0, 5), 3);
  }
}

TEST_F(Aclnn, ATinyAlphaMakesAddmmScaleCEvenByZero) {
  EXPECT_EQ(combine(2, FLT_EPSILON, NAN, 2, 5), 10);
  EXPECT_EQ(combine(2, 0, 3, FLT_EPSILON, 1), FLT_EPSILON);
  EXPECT_THAT(combine(2, 0, 3, 0, NAN), IsNan());
}

TEST_F(Aclnn, AddmmWithNothingToSumScalesCEvenByZero) {
  const View c = {upload({NAN}), {1, 1}, {1, 1}};
  ASSERT_EQ(add("aclnnInplaceAddmm", c, {null, {1, 0}, {1, 1}}, {null, {0, 1}, {1, 1}}, 0, 1), 0);
  EXPECT_THAT(download(c.data, 1), Each(IsNan()));
}

TEST_F(Aclnn, BaddbmmAppliesATinyAlpha) {
  EXPECT_EQ(combine(3, FLT_EPSILON, 1, 0, NAN), FLT_EPSILON);
  EXPECT_THAT(combine(3, 0, NAN, 1, 5), IsNan());
}

TEST_F(Aclnn, BaddbmmTakesStridedTensorsOfRankThree) {
  const View a = {upload({1, 2, 3, 4}), {2, 1, 2}, {1, 1, 2}};
  const View b = {upload({1, 10, 100, 1000}), {2, 2, 1}, {2, 1, 1}};
  const View c = {upload({1, -1, 2}), {2, 1, 1}, {2, 1, 1}};
  ASSERT_EQ(add("aclnnInplaceBaddbmm", c, a, b, 3, 2), 0);
  EXPECT_THAT(download(c.data, 3), ElementsAre(65, -1, 8406));
  EXPECT_EQ(oarlock_fake_calls(vendor, "aclnnInplaceBaddbmm"), 1);
  const View flat = {a.data, {1, 1}, {1, 1}};
  EXPECT_EQ(add("aclnnInplaceBaddbmm", flat, flat, flat, 1, 1), 161002);
  EXPECT_THAT(take_violations(), HasSubstr("wrong rank"));
}

TEST_F(Aclnn, OnlyBaddbmmWithASeparateResultBroadcastsAndNeverA) {
  const View one = batch_of({10}), two = batch_of({1, 2}), result = batch_of({0, 0});
  ASSERT_EQ(baddbmm(one, two, one, result), 0);
  EXPECT_THAT(download(result.data, 2), ElementsAre(20, 30));
  EXPECT_EQ(oarlock_fake_calls(vendor, "aclnnBaddbmm"), 1);
  EXPECT_EQ(baddbmm(two, one, two, result), 161002);
  EXPECT_THAT(take_violations(), HasSubstr("a's batch"));
  EXPECT_EQ(add("aclnnInplaceBaddbmm", result, two, one, 1, 1), 161002);
  EXPECT_THAT(take_violations(), HasSubstr("in-place form"));
  EXPECT_EQ(add("aclnnInplaceBaddbmm", result, two, {one.data, {2, 1, 1}, {0, 1, 1}}, 1, 1),
            161002);
  EXPECT_THAT(take_violations(), HasSubstr("batch stride of 0"));
}

TEST_F(Aclnn, EveryReleaseZeroesAViewAndLeavesItsGaps) {
  for (const char* path : {"ascend/libopapi_nn.so", "ascend8/libopapi.so", "ascend7/libopapi.so"}) {
    operators = Library(path);
    void* data = upload(Values(12, NAN));
    ASSERT_EQ(run("aclnnInplaceZero", tensor({data, {2, 2, 2}, {3, 1, 7}})), 0);
    std::string seen;
    for (const float value : download(data, 12)) seen += value == 0 ? '0' : '.';
    EXPECT_EQ(seen, "00.00..00.00") << path;
  }
  EXPECT_EQ(oarlock_fake_calls(vendor, "aclnnInplaceZero"), 3);
  EXPECT_EQ(oarlock_fake_calls(vendor, "aclrtMemsetAsync"), 0);
  library.must("aclrtMemsetAsync", upload({1}), std::size_t{4}, 0, std::size_t{4}, null);
  EXPECT_EQ(oarlock_fake_calls(vendor, "aclrtMemsetAsync"), 1);
}

TEST_F(Aclnn, ZeroingHasItsTypesAndNeedsRoomToPackGaps) {
  void* data = upload(Values(1024, 1));
  ASSERT_EQ(run("aclnnInplaceZero", tensor({data, {0}, {1}})), 0);
  EXPECT_THAT(download(data, 1024), Each(1));
  ASSERT_EQ(run("aclnnInplaceZero", tensor({data, {512}, {2}})), 0);
  EXPECT_EQ(needed, 2048U);
  ASSERT_EQ(run("aclnnInplaceZero", tensor({data, {1024}, {1}})), 0);
  EXPECT_THAT(download(data, 1024), Each(0));
  EXPECT_EQ(run("aclnnInplaceZero", tensor({data, {4}, {1}}, /*u32*/ 8)), 161002);
}

// The parameter says whether this is CNNL 2.
class Cnnl : public Fake, public testing::WithParamInterface<bool> {
 protected:
  static constexpr int f16 = 1, f32 = 2, bf16 = 17;
  static constexpr int compute_type = 0, transpose_a = 3, transpose_b = 4, use_strides = 13;

  Cnnl() : Fake("cambricon", "cambricon/libcnrt.so") {
    handle = cnnl.make("cnnlCreate");
    operation = cnnl.make(named("cnnlCreateMatMulDescriptor", "cnnlMatMulDescCreate"));
    algorithm = cnnl.make(named("cnnlCreateMatMulAlgo", "cnnlMatMulAlgoCreate"));
    choice = cnnl.make("cnnlCreateMatMulHeuristicResult");
  }

  static const char* named(const char* newer, const char* older) {
    return GetParam() ? newer : older;
  }

  template <class T = float>
  void* upload(const std::vector<T>& values) {
    void* data = library.make("cnrtMalloc", values.size() * sizeof(T));
    library.must("cnrtMemcpy", data, values.data(), values.size() * sizeof(T), 0);
    return data;
  }

  template <class T = float>
  std::vector<T> download(void* data, std::size_t count) {
    std::vector<T> values(count);
    library.must("cnrtQueueSync", null);
    library.must("cnrtMemcpy", values.data(), data, count * sizeof(T), 2);
    return values;
  }

  void set(int attribute, int value) {
    cnnl.must("cnnlSetMatMulDescAttr", operation, attribute, &value, sizeof(value));
  }

  void* describe(const View& view) {
    void* descriptor = cnnl.make("cnnlCreateTensorDescriptor");
    const std::vector<int> shape(view.shape.begin(), view.shape.end());
    const std::vector<int> strides(view.strides.begin(), view.strides.end());
    cnnl.must("cnnlSetTensorDescriptorEx", descriptor, 4, type, static_cast<int>(shape.size()),
              shape.data(), strides.data());
    return descriptor;
  }

  // Through the batched call for rank 3, and cnnlMatMul_v2 for rank 2.
  int multiply(const View& a, const View& b, const View& c, float beta = 0, int on_chip = 0) {
    void *of_a = describe(a), *of_b = describe(b), *of_c = describe(c);
    cnnl.must("cnnlSetTensorDescriptorOnchipDataType", of_c, on_chip);
    const float alpha = 1;
    int found = 0;
    std::size_t size = 0;
    if (c.shape.size() == 2) {
      cnnl.must("cnnlGetMatMulAlgoHeuristic", handle, operation, of_a, of_b, of_c, of_c, null, 1,
                &choice, &found);
      cnnl.must("cnnlGetMatMulHeuristicResult", choice, algorithm, &size);
      return cnnl.call("cnnlMatMul_v2", handle, operation, algorithm, &alpha, of_a, a.data, of_b,
                       b.data, &beta, of_c, c.data, null, size, of_c, c.data);
    }
    const int status =
        cnnl.call(named("cnnlGetBatchMatMulExAlgoHeuristic", "cnnlGetBatchMatMulAlgoHeuristic"),
                  handle, operation, of_a, of_b, of_c, null, 1, &choice, &found);
    if (status != 0) return status;
    cnnl.must(named("cnnlGetBatchMatMulExHeuristicResult", "cnnlGetBatchMatMulHeuristicResult"),
              choice, algorithm, &size);
    return cnnl.call(named("cnnlBatchMatMulEx", "cnnlBatchMatMulBCast_v2"), handle, operation,
                     algorithm, &alpha, of_a, a.data, of_b, b.data, &beta, of_c, c.data, null,
                     size);
  }

  Library cnnl{named("cambricon/libcnnl.so.2", "cambricon60/libcnnl.so.1")};
  void *handle, *operation, *algorithm, *choice;
  int type = f32;
};
INSTANTIATE_TEST_SUITE_P(Generations, Cnnl, testing::Bool());

TEST_P(Cnnl, StridesOverrideTransposesAndABatchOfOneBroadcasts) {
  View a = {upload({1, 2, 3, 4, 5, 6, 7, 8}), {2, 2, 2}, {4, 2, 1}};
  const View b = {upload({1, 10, 0, 1}), {1, 2, 2}, {4, 2, 1}};
  const View c = {upload(Values(8)), {2, 2, 2}, {4, 2, 1}};
  for (const int attribute : {use_strides, transpose_a, transpose_b}) set(attribute, 1);
  ASSERT_EQ(multiply(a, b, c), 0);
  EXPECT_THAT(download(c.data, 8), ElementsAre(1, 12, 3, 34, 5, 56, 7, 78));
  a.strides = {4, 1, 2};
  ASSERT_EQ(multiply(a, b, c), 0);
  EXPECT_THAT(download(c.data, 8), ElementsAre(1, 13, 2, 24, 5, 57, 6, 68));
  EXPECT_EQ(multiply(b, b, c), 3);
  EXPECT_THAT(take_violations(), HasSubstr("do not agree"));
}

TEST_P(Cnnl, StridesRuleOutABetaAndATransposedResult) {
  const View in = {upload({1, 2, 3, 4}), {1, 2, 2}, {4, 2, 1}};
  const View c = {upload(Values(4, 1)), {1, 2, 2}, {4, 2, 1}};
  set(transpose_a, 1);
  ASSERT_EQ(multiply(in, in, c, 100), 0);
  EXPECT_THAT(download(c.data, 4), ElementsAre(110, 114, 114, 120));
  set(use_strides, 1);
  EXPECT_EQ(multiply(in, in, c, 100), 3);
  EXPECT_THAT(take_violations(), HasSubstr("a beta of 0"));
  EXPECT_EQ(multiply(in, in, {c.data, c.shape, {4, 1, 2}}), 3);
  EXPECT_THAT(take_violations(), HasSubstr("last stride"));
}

TEST_P(Cnnl, SumsAreNarrowUnlessTheOnChipTypeIsFloat) {
  // Adding 1 to `stalls` is a tie that rounds back: 2048 in f16, and 256 in bf16.
  struct Case {
    int type;
    std::uint16_t one, stalls, whole;
  };
  using Bits = std::vector<std::uint16_t>;
  constexpr std::int64_t k = 4096;
  set(compute_type, f32);
  for (const Case& each : {Case{f16, 0x3c00, 0x6800, 0x6c00}, Case{bf16, 0x3f80, 0x4380, 0x4580}}) {
    if (each.type == bf16 && !GetParam()) continue;
    type = each.type;
    void *ones = upload(Bits(k, each.one)), *sum = upload(Bits(1));
    const View cases[][3] = {
        {{ones, {1, k}, {k, 1}}, {ones, {k, 1}, {1, 1}}, {sum, {1, 1}, {1, 1}}},
        {{ones, {1, 1, k}, {k, k, 1}}, {ones, {1, k, 1}, {k, 1, 1}}, {sum, {1, 1, 1}, {1, 1, 1}}}};
    for (const auto& [a, b, c] : cases) {
      ASSERT_EQ(multiply(a, b, c), 0);
      EXPECT_THAT(download<std::uint16_t>(sum, 1), Each(each.stalls));
      ASSERT_EQ(multiply(a, b, c, 0, f32), 0);
      EXPECT_THAT(download<std::uint16_t>(sum, 1), Each(each.whole));
    }
  }
}

}  // namespace
}  // namespace fakes_test::products
