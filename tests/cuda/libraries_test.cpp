// cuBLAS, cuBLASLt and cuDNN: handles and gemm.

#include "cuda/fixture.hpp"

namespace oarlock::test {
namespace {

void* handle_of(const Stream& stream, const char* library) {
  void* handle = nullptr;
  stream.submit({}, [&](Task& task) { handle = task.handle(library); });
  stream.synchronize();
  return handle;
}

RawCublas raw_cublas(Device gpu) {
  return {"libcublas.so." + std::to_string(gpu.library_version("cublas").value().major)};
}

/// 1 + 2^-20, times one. TF32 rounds it to 1.
float fine_product(const Stream& stream, GemmOptions options) {
  const Buffer a = uploaded<float>(stream, {1 + 0x1p-20F}), b = uploaded<float>(stream, {1});
  const Buffer c = stream.allocate(4);
  gemm(stream, {c, 1, 1}, {a, 1, 1}, {b, 1, 1}, options);
  return downloaded<float>(stream, c)[0];
}

TEST_F(Cuda, HandlesAreMadeOnFirstUseOnceForEachStream) {
  const Stream first(gpu), second(gpu);
  EXPECT_EQ(oarlock_fake_live("cuda", "handle"), 0);
  for (const char* library : {"cublas", "cublaslt", "cudnn"}) {
    EXPECT_TRUE(gpu.library_version(library));
    EXPECT_THAT(gpu.libraries(), Contains(library));
    EXPECT_EQ(handle_of(first, library), handle_of(Context({first}, {}).compute(), library));
    EXPECT_NE(handle_of(first, library), handle_of(second, library));
  }
  EXPECT_EQ(oarlock_fake_live("cuda", "handle"), 6);
  const DeviceGuard guard(gpu);
  CUstream bound = nullptr;
  raw_cublas(gpu).cublasGetStream_v2(handle_of(second, "cublas"), &bound);
  EXPECT_EQ(bound, second.native());
}

TEST_F(Cuda, ADroppedStreamsHandlesServeTheNextUntilTheDeviceCloses) {
  constexpr int tf32_math = 3, scalars_on_device = 1;
  const RawCublas cublas = raw_cublas(gpu);
  const std::int64_t destroyed = calls("cublasDestroy") + calls("cudnnDestroy");
  for (int life = 0; life < 3; ++life) {
    {
      const Stream stream(gpu);
      for (const char* library : {"cublaslt", "cudnn"}) handle_of(stream, library);
      stream.submit({}, [&](Task& task) {
        void* handle = task.handle("cublas");
        CUstream bound = nullptr;
        int math = -1, scalars = -1;
        cublas.cublasGetStream_v2(handle, &bound);
        cublas.cublasGetMathMode(handle, &math);
        cublas.cublasGetPointerMode_v2(handle, &scalars);
        EXPECT_EQ(bound, task.native_stream());
        EXPECT_EQ(math, CUBLAS_DEFAULT_MATH);
        EXPECT_EQ(scalars, CUBLAS_POINTER_MODE_HOST);
        cublas.cublasSetMathMode(handle, tf32_math);
        cublas.cublasSetPointerMode_v2(handle, scalars_on_device);
      });
      EXPECT_EQ(fine_product(stream, {}), 1 + 0x1p-20F);
    }
    gpu.synchronize();
    gpu.pool().trim();
    EXPECT_EQ(oarlock_fake_live("cuda", "handle"), 3);
  }
  EXPECT_EQ(calls("cublasDestroy") + calls("cudnnDestroy"), destroyed);
  gpu.reset();
  EXPECT_EQ(oarlock_fake_live("cuda", "handle"), 0);
}

TEST_F(Cuda, AnUnknownLibraryIsAnErrorThatNamesTheKnownOnes) {
  const Stream stream(gpu);
  EXPECT_THAT([&] { handle_of(stream, "cufft"); },
              FailsWith(ErrorCode::not_found, "cufft", "cudnn"));
  EXPECT_EQ(gpu.library_version("cufft"), std::nullopt);
}

TEST_F(Cuda, TheWorkspaceOfCublasComesFromThePoolAndGoesBackAtATrim) {
  const Stream stream(gpu);
  handle_of(stream, "cublas");
  EXPECT_GE(gpu.pool().stats().peak_in_use_bytes, 8 * mib);
  gpu.pool().trim();
  EXPECT_EQ(oarlock_fake_used_bytes("cuda", 0), 0U);
  EXPECT_EQ(fine_product(stream, {}), 1 + 0x1p-20F);
}

TEST_F(Cuda, GemmUsesTf32OnlyOnRequestWhateverATaskDidToTheHandle) {
  constexpr int tf32_math = 3, scalars_on_device = 1;
  const Stream stream(gpu);
  const RawCublas cublas = raw_cublas(gpu);
  EXPECT_EQ(fine_product(stream, {.allow_reduced_precision = true}), 1);
  stream.submit({}, [&](Task& task) {
    cublas.cublasSetMathMode(task.handle("cublas"), tf32_math);
    cublas.cublasSetPointerMode_v2(task.handle("cublas"), scalars_on_device);
  });
  EXPECT_EQ(fine_product(stream, {}), 1 + 0x1p-20F);
  int mode = 0;
  stream.submit({}, [&](Task& task) { cublas.cublasGetMathMode(task.handle("cublas"), &mode); });
  stream.synchronize();
  EXPECT_EQ(mode, tf32_math);
}

TEST_F(Cuda, ALentHandleIsBoundToTheStreamButGetsNoWorkspaceAndIsNotDestroyed) {
  const DeviceGuard guard(gpu);
  const RawCublas cublas = raw_cublas(gpu);
  void* lent = nullptr;
  cublas.cublasCreate_v2(&lent);
  {
    const Stream stream(gpu);
    stream.set_handle("cublas", lent);
    EXPECT_EQ(calls_during("cublasSetWorkspace", [&] { fine_product(stream, {}); }), 0);
    EXPECT_EQ(fine_product(stream, {}), 1 + 0x1p-20F);
    EXPECT_EQ(handle_of(stream, "cublas"), lent);
  }
  gpu.pool().trim();
  EXPECT_EQ(oarlock_fake_live("cuda", "handle"), 1);
  cublas.cublasDestroy_v2(lent);
}

TEST_F(Cuda, AnIntegerGemmTakesRowsThatCublasWouldRefuse) {
  const Stream stream(gpu);
  const Buffer bytes = uploaded<std::int8_t>(stream, {0, 1, 2, 3, 4, 5, -6});
  const Buffer c = uploaded<std::int32_t>(stream, {1, 1, 1, 1});
  const Matrix a{bytes.slice(1, 6), 2, 3, DataType::i8}, result{c, 2, 2, DataType::i32};
  Matrix transposed = a;
  transposed.transpose = true;
  gemm(stream, result, a, transposed, {.alpha = 2, .beta = -1});
  EXPECT_THAT(downloaded<std::int32_t>(stream, c), ElementsAre(27, -9, -9, 153));
  EXPECT_THAT([&] { gemm(stream, result, a, transposed, {.alpha = 0.5}); },
              FailsWith(ErrorCode::invalid_argument, "0.5"));
}

TEST_F(Cuda, GemmHasEachHalfTypeToItselfAndToF32) {
  struct Half {
    DataType type;
    std::uint16_t three, nine;
  };
  const Stream stream(gpu);
  for (const Half half : {Half{DataType::f16, 0x4200, 0x4880}, {DataType::bf16, 0x4040, 0x4110}}) {
    const Buffer three = uploaded<std::uint16_t>(stream, {half.three});
    const Buffer narrow = stream.allocate(2), wide = stream.allocate(4);
    const Matrix operand{three, 1, 1, half.type};
    gemm(stream, {narrow, 1, 1, half.type}, operand, operand);
    gemm(stream, {wide, 1, 1}, operand, operand);
    EXPECT_THAT(downloaded<std::uint16_t>(stream, narrow), ElementsAre(half.nine));
    EXPECT_THAT(downloaded<float>(stream, wide), ElementsAre(9));
  }
}

TEST_F(Cuda, ABatchIsOneCallUnlessTheManualForbidsItsStrides) {
  using enum DataType;
  const Stream stream(gpu);
  const Buffer input = uploaded<std::int8_t>(stream, std::vector<std::int8_t>(256, 1));
  const Buffer output = stream.allocate(256);
  const auto calls_for = [&](const char* function, Matrix a, Matrix b) {
    const Matrix c{output, 4, 4, a.type == i8 ? i32 : a.type, 0, false, 3};
    return calls_during(function, [&] {
      gemm(stream, c, a, b);
      stream.synchronize();
    });
  };
  for (const DataType type : {f32, bf16, i8}) {
    const Matrix dense{input, 4, 4, type, 0, false, 3}, heads{input, 4, 4, type, 12, true, 3, 4};
    EXPECT_EQ(calls_for("cublasGemmStridedBatchedEx", dense, heads), 1);
    EXPECT_EQ(calls_for("cublasGemmEx", dense, heads), 0);
    EXPECT_EQ(calls_for("cublasGemmEx", dense, {input, 4, 4, type}), 1);  // one taller product
    EXPECT_EQ(calls_for("cublasGemmEx", {input, 4, 4, type}, dense), 3);
  }
  const Matrix odd{input, 4, 4, i8, 0, false, 3, 17};
  stream.zero(output);
  EXPECT_EQ(calls_for("cublasGemmEx", odd, odd), 3);
  EXPECT_THAT(downloaded<std::int32_t>(stream, output.slice(0, 192)), Each(4));
}

TEST_F(Cuda, GemmSupportFollowsTheArchitectureAndOpensNoDevice) {
  using enum DataType;
  if (ran_in_fresh_process({"OARLOCK_FAKE=strict=1,chip=70"})) return;
  EXPECT_EQ(gemm_provider(gpu, f32, f16, f16), "cuBLAS");
  EXPECT_EQ(gemm_support(gpu, i32, i8, i8), Support::native);
  EXPECT_EQ(gemm_support(gpu, f32, bf16, bf16), Support::none);
  EXPECT_EQ(gemm_support(gpu, f32, f32, f16), Support::none);
  EXPECT_EQ(oarlock_fake_opened("cuda"), 0);
}

TEST_F(Cuda, AStrideBeyond32BitsGoesToTheWideGemm) {
  const Stream stream(gpu);
  const Buffer a = uploaded<double>(stream, {3, 4}), c = uploaded<double>(stream, {0, 0});
  const auto square = [&](std::int64_t batch) {
    const Matrix wide{a, 1, 1, DataType::f64, std::int64_t{1} << 33, false, batch, 1};
    gemm(stream, {c, 1, 1, DataType::f64, 0, false, batch}, wide, wide);
    EXPECT_THAT(downloaded<double>(stream, c), ElementsAre(9, batch == 1 ? 0 : 16));
  };
  EXPECT_EQ(calls_during("cublasGemmEx_64", [&] { square(1); }), 1);
  EXPECT_EQ(calls_during("cublasGemmStridedBatchedEx_64", [&] { square(2); }), 1);
}

}  // namespace
}  // namespace oarlock::test
