// Which library gemm takes on cpu, and what it leaves alone.
#include <dlfcn.h>
#include <sched.h>

#include <future>

#include "support.hpp"

namespace oarlock::test {
namespace {

constexpr const char* openblas_file = "libopenblas.so.0";

template <class Symbol>
Symbol* symbol_of(const std::string& file, const char* name) {
  return reinterpret_cast<Symbol*>(::dlsym(::dlopen(file.c_str(), RTLD_NOW), name));
}

bool is_loaded(const std::string& file) {
  return ::dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

std::string provider_of(DataType type) {
  return gemm_provider(Device("cpu"), type == DataType::i8 ? DataType::i32 : type, type, type);
}

bool has_avx2() { return cpu::Topology::host().has("avx2"); }

/// Large enough for any library, but short.
bool multiplies_a_large_one(const Stream& stream) {
  constexpr std::int64_t side = 600, k = 8;
  const Buffer ones = uploaded(stream, std::vector<float>(side * k, 1 + 0x1p-20F));
  const Buffer exact = uploaded(stream, std::vector<float>(side * k, 1));
  const Buffer c = stream.allocate(side * side * sizeof(float));
  gemm(stream, {c, side, side}, {ones, side, k}, {exact, k, side});
  return downloaded<float>(stream, c) == std::vector<float>(side * side, k + k * 0x1p-20F);
}

TEST(GemmLibrary, ByDefaultItIsOneDnnAndNeverTheSystemsBlas) {
  if (!has_avx2()) GTEST_SKIP() << "oneDNN is used from AVX2 on";
  in_fresh_process([] {
    ::unsetenv("OARLOCK_CPU_LIBRARY");
    ::setenv("ONEDNN_DEFAULT_FPMATH_MODE", "BF16", 1);

    EXPECT_TRUE(multiplies_a_large_one(Stream(Device("cpu"))));

    EXPECT_THAT(provider_of(DataType::f32), HasSubstr("oneDNN")) << "install libdnnl-dev";
    EXPECT_TRUE(Device("cpu").library_version("onednn"));
    EXPECT_FALSE(Device("cpu").library_version("openblas"));
    EXPECT_FALSE(is_loaded(openblas_file));
  });
}

TEST(GemmLibrary, OneDnnStartsNoThreadAndLeavesTheCallersOpenMpSettingAndCores) {
  if (!has_avx2()) GTEST_SKIP() << "oneDNN is used from AVX2 on";
  in_fresh_process([] {
    ::unsetenv("OARLOCK_CPU_LIBRARY");
    ::setenv("OMP_PROC_BIND", "true", 1);
    ::setenv("OMP_NUM_THREADS", "24", 1);
    cpu_set_t before, after;
    ::sched_getaffinity(0, sizeof before, &before);
    const Stream stream = stream_with_threads(1);
    const std::int64_t threads = process_status("Threads:");

    for (int turn = 0; turn < 20; ++turn) EXPECT_TRUE(multiplies_a_large_one(stream));

    EXPECT_LT(process_status("Threads:"), threads + 12) << "only the streams' workers";
    EXPECT_EQ(symbol_of<int()>("libgomp.so.1", "omp_get_max_threads")(), 24);
    ::sched_getaffinity(0, sizeof after, &after);
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
  });
}

TEST(GemmLibrary, ExitingWhileOneDnnMakesPrimitivesIsClean) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_in_the_middle = [](std::int64_t awaited) {
    const Stream stream{Device("cpu")};
    const Buffer input = stream.allocate(mib), c = stream.allocate(4 * mib);
    stream.zero(input);
    std::promise<void> reached;
    for (std::int64_t index = 0; index < 200; ++index) {
      const std::int64_t m = 512 + index, k = 8 + index;
      gemm(stream, {c, m, 512}, {input, m, k}, {input, k, 512});
      if (index == awaited) stream.call({}, [&] { reached.set_value(); });
    }
    reached.get_future().wait();
    std::exit(0);
  };
  for (const std::int64_t awaited : {0, 1, 2, 3, 5, 8}) {
    EXPECT_EXIT(exit_in_the_middle(awaited), testing::ExitedWithCode(0), "");
  }
}

TEST(GemmLibrary, AOneDnnThatIsHeldToNarrowVectorsIsPassedOver) {
  in_fresh_process([] {
    ::unsetenv("OARLOCK_CPU_LIBRARY");
    ::setenv("ONEDNN_MAX_CPU_ISA", "SSE41", 1);

    EXPECT_THAT(provider_of(DataType::f32), HasSubstr("oarlock's"));
    EXPECT_FALSE(Device("cpu").library_version("onednn"));
    EXPECT_TRUE(multiplies_a_large_one(Stream(Device("cpu"))));
  });
}

TEST(GemmLibrary, AnOpenBlasThatDoesNotKnowTheProcessorIsPassedOverWithAWarning) {
  if (!has_avx2()) GTEST_SKIP() << "its oldest kernels may be the right ones";
  in_fresh_process([] {
    ::setenv("OARLOCK_CPU_LIBRARY", openblas_file, 1);
    ::setenv("OPENBLAS_CORETYPE", "Prescott", 1);
    static std::string warnings;
    set_log_handler(LogLevel::warning,
                    [](LogLevel, std::string_view message) { warnings += message; });

    EXPECT_THAT(provider_of(DataType::f32), HasSubstr("oarlock's"));
    EXPECT_THAT(warnings, HasSubstr("Prescott"));
    EXPECT_TRUE(multiplies(Stream(Device("cpu")), 96));
  });
}

TEST(GemmLibrary, ANamedBlasIsLoadedWhenAskedAboutAndMultipliesItsTypes) {
  in_fresh_process([] {
    const std::string file = module_path("plain_cblas");
    ::setenv("OARLOCK_CPU_LIBRARY", file.c_str(), 1);
    EXPECT_TRUE(fills_and_copies(Device("cpu")));
    EXPECT_FALSE(is_loaded(file));

    EXPECT_EQ(Device("cpu").supports(Feature::gemm), Support::native);

    EXPECT_TRUE(is_loaded(file));
    EXPECT_EQ(provider_of(DataType::f64), file);
    EXPECT_THAT(provider_of(DataType::i8), HasSubstr("oarlock's"));
    EXPECT_TRUE(multiplies(Stream(Device("cpu")), 8));
    EXPECT_EQ(*symbol_of<int>(file, "strict_cblas_calls"), 1);
  });
}

TEST(GemmLibrary, ANamedOpenBlasKeepsItsThreadCount) {
  in_fresh_process([] {
    ::setenv("OARLOCK_CPU_LIBRARY", openblas_file, 1);
    if (has_avx2()) ::setenv("OPENBLAS_CORETYPE", "Haswell", 1);
    ASSERT_NE(::dlopen(openblas_file, RTLD_NOW), nullptr) << "install libopenblas0-pthread";
    symbol_of<void(int)>(openblas_file, "openblas_set_num_threads")(3);

    EXPECT_TRUE(multiplies(Stream(Device("cpu")), 256));

    EXPECT_TRUE(Device("cpu").library_version("openblas"));
    EXPECT_EQ(symbol_of<int()>(openblas_file, "openblas_get_num_threads")(), 3);
  });
}

void expect_only_gemm_is_lost(const std::string& library, const char* reason) {
  in_fresh_process([=] {
    ::setenv("OARLOCK_CPU_LIBRARY", library.c_str(), 1);
    EXPECT_EQ(Device("cpu").supports(Feature::gemm), Support::none);
    EXPECT_THAT([] { multiplies(Stream(Device("cpu")), 8); },
                FailsWith(ErrorCode::unsupported, "OARLOCK_CPU_LIBRARY", reason));
    EXPECT_TRUE(fills_and_copies(Device("cpu")));
  });
}

TEST(GemmLibrary, NamingAnAbsentFileLosesOnlyGemm) {
  expect_only_gemm_is_lost(module_path("absent"), "absent.so");
}

TEST(GemmLibrary, NamingALibraryThatCannotMultiplyLosesOnlyGemm) {
  expect_only_gemm_is_lost(module_path("example"), "cblas_sgemm");
}

}  // namespace
}  // namespace oarlock::test
