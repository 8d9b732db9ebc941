// Each block of the manual runs inside a scene, which gives it what it names and checks what it
// did.
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <map>

#include <oarlock/oarlock.hpp>

#include "conformance/tools.hpp"

namespace {

using namespace oarlock;
using namespace conformance;

constexpr int skipped = 77;
struct Absent {
  const char* what;
};

template <class Result = int, class... Arguments>
Result call_fake(const char* file, const char* function, Arguments... arguments) {
  void* const found = dlsym(dlopen(file, RTLD_NOW), function);
  return reinterpret_cast<Result (*)(Arguments...)>(found)(arguments...);
}

// ---- Stand-ins for the vendors' headers.

using bm_handle_t = void*;
struct bm_device_mem_t {
  std::uint64_t words[3];
};
std::uint64_t bm_mem_get_device_addr(bm_device_mem_t memory) {
  return call_fake<std::uint64_t>("libbmlib.so.0", __func__, memory);
}
bm_device_mem_t bm_mem_from_device(std::uint64_t address, unsigned bytes) {
  return call_fake<bm_device_mem_t>("libbmlib.so.0", __func__, address, bytes);
}
int bm_memset_device(bm_handle_t handle, int value, bm_device_mem_t memory) {
  return call_fake("libbmlib.so.0", __func__, handle, value, memory);
}

using cnnlHandle_t = void*;
std::vector<const void*> given_to_abs;
void cnnlAbs(cnnlHandle_t handle, int /*descriptor*/, const void* x, int /*descriptor*/, void* y) {
  void* queue = nullptr;
  call_fake("libcnnl.so.2", "cnnlGetQueue", handle, &queue);
  given_to_abs = {queue, x, y};
}

// ---- The scenes.

void cambricon_1() {
  const Stream stream(Device("mlu"));
  const Buffer memory = stream.allocate(2 * kib);
  const View x = memory.slice(0, kib), y = memory.slice(kib, kib);
  const int x_descriptor = 0, y_descriptor = 0;
#include "cambricon_1.inc"
  stream.synchronize();
  CHECK((given_to_abs == std::vector<const void*>{stream.native(), x.data(), y.data()}));
}

void collectives_1() {
  const int local_rank = 1;
  const Stream maker(Device("cuda", local_rank));
  const Bytes halves(kib, 0x3c);
  const Buffer y = buffer_of(maker, halves);
  maker.synchronize();
#include "collectives_1.inc"
  check_holds(stream, y, halves);  // a sum over one rank
}

void concepts_1() {
  const Device device = sim::add_device({.seed = 1});
#include "concepts_1.inc"
  CHECK(result == std::vector(1024, 1.5F));
}

void cpu_1() {
  const std::size_t rows = 100;
  std::atomic<std::size_t> done = 0;
  const auto multiply_rows = [&](std::size_t begin, std::size_t end, std::span<std::byte> packed,
                                 bool /*dotprod*/) { done += packed.empty() ? 0 : end - begin; };
#include "cpu_1.inc"
  CHECK(done == rows && stream.options().threads == pool);
}

void cuda_1() {
  const Device device("cuda");
  if (!device.library_version("nvrtc")) throw Absent{"NVRTC"};
  const Stream stream(device);
  const Buffer x = stream.allocate(256 * sizeof(float));
#include "cuda_1.inc"
  stream.synchronize();
  CHECK(call_fake<std::int64_t>("libcuda.so.1", "oarlock_fake_calls", "cuda", "cuLaunchKernel") ==
        1);
}

void gemm_1() {
#include "gemm_1.inc"
  std::vector<float> result(heads * tokens * tokens);
  stream.download(result, scores);
  CHECK(result == std::vector<float>(result.size(), 4));
}

Kernel activation() {
#include "graphs_2.inc"
  return activate;  // NOLINT(performance-no-automatic-move): the manual declares it const
}

void graphs_1() {
  constexpr std::int64_t n = 2;
  constexpr std::size_t bytes = n * n * sizeof(float);
  const Stream stream(sim::add_device());
  const Kernel activate = activation();
  const Buffer weights = stream.allocate(bytes);
  stream.upload(weights, std::array{2.F, 0.F, 0.F, -1.F});
  const std::vector<std::vector<float>> steps{{0, 0, 0, 0}, {1, 2, 3, 4}};
#include "graphs_1.inc"
  std::vector<float> result(2 * n * n);
  stream.download(result, output);
  CHECK(result == std::vector<float>{2, 0, 6, 0, 4, 2, 12, 4});
  std::fputs(graph.dot().c_str(), stdout);  // the page's picture
}

void graphs_2() {
  const Stream stream(Device("cpu"));
  const Buffer values = stream.allocate(2 * sizeof(float));
  stream.upload(values, std::array{-1.F, 1.F});
  stream.launch(activation(), {.groups = 2}, writes(values));
  stream.synchronize();
  CHECK(values.host<float>()[0] == 0 && values.host<float>()[1] == 1);
}

void memory_1() {
  const Device device = sim::add_device();
  const Stream stream(device);
  const std::size_t bytes = mib;
#include "memory_1.inc"
  CHECK(scratch.size() == bytes && pinned.kind() == MemoryKind::host);
  CHECK(page && !kv.try_allocate(stream, 4096 * mib));
}

void opencl_1() {
  if (devices("opencl").empty()) throw Absent{"an OpenCL device"};
  const Device device("opencl");
  const Stream stream(device);
  const Buffer x = stream.allocate(64 * 256 * sizeof(float)), out = stream.allocate(64 * 4);
  stream.fill(x, 2.0F);
#include "opencl_1.inc"
  std::vector<float> sums(64);
  stream.download(sums, out);
  CHECK(sums == std::vector(64, 512.0F));
}

void serving_1() {
  const Device device = sim::add_device();
  const Stream compute(device), transfer(device);
  const std::size_t page_bytes = 256;
  const Bytes pages_before = noise(64 * page_bytes);
  const Buffer cache = buffer_of(compute, pages_before);
  const Buffer swap_space = transfer.allocate_host(2 * page_bytes);
  compute.synchronize();
  const auto attend = [](Task&) {};
#include "serving_1.inc"
  check_holds(transfer, swap_space.slice(page_bytes, page_bytes),
              {&pages_before[9 * page_bytes], &pages_before[10 * page_bytes]});
}

void serving_2() {
  const Device device = sim::add_device();
  const Stream stream(device);
  const Pool pool(device);
#include "serving_2.inc"
  CHECK(cache.committed_bytes() == 0 && pool.stats().peak_in_use_bytes == sequence.size());
}

void serving_3() {
  const Device device = sim::add_device();
  const Stream stream(device);
  const std::size_t bytes = mib;
#include "serving_3.inc"
  CHECK(logits && activations.stats().reserved_bytes == 64 * mib);
}

void simulator_1() {
#include "simulator_1.inc"
  std::array<float, 1> first{};
  stream.download(first, view.slice(0, sizeof first));
  CHECK(first[0] == 1);
}

void sophgo_1() {
  const Stream stream(Device("bm"));
  const Buffer buffer = buffer_of(stream, Bytes(12, 7));
  const View view = buffer.slice(4, 4);
#include "sophgo_1.inc"
  check_holds(stream, buffer, {7, 7, 7, 7, 0, 0, 0, 0, 7, 7, 7, 7});
}

void sophgo_2() {
  const Device device("bm");
  const Stream stream(device);
  const Buffer from = stream.allocate(kib), to = stream.allocate(kib);
  const auto bytes_of_libbm1684x_kernel_module =
      std::as_bytes(std::span("\177ELF\0sg_api_memcpy_byte"));
#include "sophgo_2.inc"
  stream.synchronize();
  CHECK(call_fake<std::int64_t>("libbmlib.so.0", "oarlock_fake_calls", "sophgo",
                                "tpu_kernel_launch") == 1);
}

}  // namespace

int main(int count, char** words) {
#define SCENE(name) \
  { #name, name }
  const std::map<std::string, void (*)()> scenes{
      SCENE(cambricon_1), SCENE(collectives_1), SCENE(concepts_1),  SCENE(cpu_1),
      SCENE(cuda_1),      SCENE(gemm_1),        SCENE(graphs_1),    SCENE(graphs_2),
      SCENE(memory_1),    SCENE(opencl_1),      SCENE(simulator_1), SCENE(sophgo_1),
      SCENE(sophgo_2),    SCENE(serving_1),     SCENE(serving_2),   SCENE(serving_3)};
  if (count != 2 || !scenes.contains(words[1])) {
    std::fputs("This block of the manual has no scene; add one to tests/manual/scenes.cpp\n",
               stderr);
    return 2;
  }
  try {
    scenes.at(words[1])();
  } catch (const Absent& absent) {
    std::printf("skipped: it needs %s\n", absent.what);
    return skipped;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
