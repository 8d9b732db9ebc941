// Launches, graphs, allocation, copies and gemm beside the raw driver and cuBLAS, on the first CUDA
// device. oarlock's side runs with no context current, so it pays for binding one in every call.
//
// With --small the sizes are tiny, which shows only that the benchmark works.
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "cuda/raw_cuda.hpp"
#include "raw_api.hpp"

namespace {

using namespace oarlock;
using namespace backend::cuda;

constexpr std::string_view empty_ptx = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry empty() { ret; }
)";

class Measurements {
 public:
  Measurements(Device device, bool small)
      : device_(device), stream_(device), small_(small), rounds_(small ? 3 : 9) {
    const DeviceGuard guard(device_);
    cuda_.cuStreamCreateWithPriority(&raw_stream_, CU_STREAM_NON_BLOCKING, 0);
  }
  Measurements(const Measurements&) = delete;
  Measurements& operator=(const Measurements&) = delete;
  ~Measurements() {
    const DeviceGuard guard(device_);
    cuda_.cuStreamDestroy.unchecked(raw_stream_);
  }

  void launches() const {
    const Program program = Program::load(device_, std::as_bytes(std::span(empty_ptx)));
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    run_raw([&] {
      cuda_.cuModuleLoadDataEx(&module, std::string(empty_ptx).c_str(), 0, nullptr, nullptr);
      cuda_.cuModuleGetFunction(&function, module, "empty");
    });
    bench::compare_launches(stream_, program.kernel("empty"), small_ ? 3 : 201,
                            [&](int batches, int size) { launch_raw(function, batches, size); });
    graph(program.kernel("empty"), function);
    run_raw([&] { cuda_.cuModuleUnload(module); });
  }

  void allocation() const {
    constexpr int count = 2000;
    constexpr std::size_t bytes = 64 << 10;
    // A live block keeps the driver's pool from giving its memory back at each wait.
    CUdeviceptr anchor = 0, block = 0;
    run_raw([&] { cuda_.cuMemAllocAsync(&anchor, 256, raw_stream_); });
    const auto pairing = compare(
        [&] {
          for (int i = 0; i < count; ++i) static_cast<void>(stream_.allocate(bytes));
        },
        [&] {
          for (int i = 0; i < count; ++i) {
            cuda_.cuMemAllocAsync(&block, bytes, raw_stream_);
            cuda_.cuMemFreeAsync(block, raw_stream_);
          }
        });
    bench::print_time("cached allocate and free", pairing, count, 1.0 / 3);
    run_raw([&] { cuda_.cuMemFreeAsync(anchor, raw_stream_); });
  }

  void copies() const {
    const std::size_t bytes = std::size_t{small_ ? 16U : 1024U} << 20;
    const double gigabytes = static_cast<double>(bytes) / 1e9;
    const Buffer memory = stream_.allocate(bytes), pinned = stream_.allocate_host(bytes);
    const std::vector<char> ordinary(bytes, 1);
    CUdeviceptr raw_memory = 0;
    void* raw_pinned = nullptr;
    run_raw([&] {
      cuda_.cuMemAlloc(&raw_memory, bytes);
      cuda_.cuMemHostAlloc(&raw_pinned, bytes, 0);
    });
    std::memset(raw_pinned, 1, bytes);
    std::memset(pinned.data(), 1, bytes);

    const auto up =
        compare([&] { stream_.copy(memory, pinned); },
                [&] { cuda_.cuMemcpyHtoDAsync(raw_memory, raw_pinned, bytes, raw_stream_); });
    bench::print_rate("pinned copy to the device", up, gigabytes, "GB/s", 0.97);
    const auto down =
        compare([&] { stream_.copy(pinned, memory); },
                [&] { cuda_.cuMemcpyDtoHAsync(raw_pinned, raw_memory, bytes, raw_stream_); });
    bench::print_rate("pinned copy to the host", down, gigabytes, "GB/s", 0.97);
    const auto staged = compare([&] { stream_.upload(memory, ordinary); },
                                [&] {
                                  cuda_.cuMemcpyHtoD(raw_memory, ordinary.data(), bytes);
                                  cuda_.cuStreamSynchronize(nullptr);
                                });
    bench::print_rate("upload from ordinary memory", staged, gigabytes, "GB/s", 1.5);
    run_raw([&] {
      cuda_.cuMemFreeHost(raw_pinned);
      cuda_.cuMemFree(raw_memory);
    });
  }

  void pieces() const {
    const std::size_t count = small_ ? 64 : 4096, bytes = 16 << 10;
    const Buffer memory = stream_.allocate(count * bytes);
    const Buffer pinned = stream_.allocate_host(count * bytes);
    std::vector<Piece> scattered;
    for (std::size_t index = 0; index < count; ++index) {
      scattered.push_back({index * bytes, index * 37 % count * bytes, bytes});
    }
    const auto to = reinterpret_cast<CUdeviceptr>(memory.data());
    const char* from = pinned.data<char>();
    const auto pairing =
        compare([&] { stream_.copy_pieces(memory, pinned, scattered); },
                [&] {
                  for (const Piece& piece : scattered) {
                    cuda_.cuMemcpyHtoDAsync(to + piece.destination, from + piece.source, bytes,
                                            raw_stream_);
                  }
                });
    bench::print_rate("pieces, beside a call for each", pairing,
                      1e-9 * static_cast<double>(count * bytes), "GB/s", 0.97);
  }

  void pinning() const {
    const std::size_t bytes = std::size_t{small_ ? 16U : 1024U} << 20;
    const auto ordinary = std::make_shared<const std::vector<char>>(bytes, 1);
    const Buffer memory = stream_.allocate(bytes), pinned = stream_.allocate_host(bytes);
    const Buffer in_place =
        Buffer::adopt(stream_, ordinary->data(), bytes,
                      {.kind = MemoryKind::host, .release = [ordinary] {}, .pin = true});
    const auto to = reinterpret_cast<CUdeviceptr>(memory.data());
    const auto pairing =
        compare([&] { stream_.copy(memory, in_place); },
                [&] { cuda_.cuMemcpyHtoDAsync(to, pinned.data(), bytes, raw_stream_); });
    bench::print_rate("copy from memory pinned in place", pairing, static_cast<double>(bytes) / 1e9,
                      "GB/s", 0.9);
  }

  void product() const {
    const auto version = device_.library_version("cublas");
    if (!version || device_.supports(Feature::bf16) == Support::none) {
      std::puts("bf16 gemm: skipped, for want of cuBLAS or of bf16");
      return;
    }
    const RawCublas cublas{"libcublas.so." + std::to_string(version->major)};
    const int side = small_ ? 32 : 8192, repeats = 10;
    const Buffer a = random_matrix(side), b = random_matrix(side), c = random_matrix(side);
    const Buffer workspace = stream_.allocate(32 << 20);
    stream_.synchronize();
    void* handle = nullptr;
    run_raw([&] {
      cublas.cublasCreate_v2(&handle);
      cublas.cublasSetStream_v2(handle, raw_stream_);
      cublas.cublasSetWorkspace_v2(handle, workspace.data(), workspace.size());
    });
    const auto matrix = [&](View view) { return Matrix{view, side, side, DataType::bf16}; };
    const float one = 1, zero = 0;
    const auto pairing = compare(
        [&] {
          for (int i = 0; i < repeats; ++i) gemm(stream_, matrix(c), matrix(a), matrix(b));
        },
        [&] {
          for (int i = 0; i < repeats; ++i) {
            cublas.cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, b.data(),
                                CUDA_R_16BF, side, a.data(), CUDA_R_16BF, side, &zero, c.data(),
                                CUDA_R_16BF, side, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
          }
        });
    bench::print_rate("bf16 gemm", pairing, 2e-12 * side * side * side * repeats, "TF/s", 0.98);
    run_raw([&] { cublas.cublasDestroy_v2(handle); });
  }

 private:
  void run_raw(const std::function<void()>& work) const {
    const DeviceGuard guard(device_);
    work();
    cuda_.cuStreamSynchronize(raw_stream_);
  }

  void graph(const Kernel& empty, CUfunction function) const {
    CUgraphExec executable = nullptr;
    run_raw([&] {
      CUgraph captured = nullptr;
      cuda_.cuStreamBeginCapture(raw_stream_, CU_STREAM_CAPTURE_MODE_RELAXED);
      for (int i = 0; i < bench::launches_in_a_graph; ++i) {
        cuda_.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, raw_stream_, nullptr, nullptr);
      }
      cuda_.cuStreamEndCapture(raw_stream_, &captured);
      cuda_.cuGraphInstantiateWithFlags(&executable, captured, 0);
      cuda_.cuGraphDestroy(captured);
    });
    bench::compare_graphs(stream_, empty, small_ ? 3 : 201, [&](int replays) {
      const DeviceGuard guard(device_);
      for (int i = 0; i < replays; ++i) {
        cuda_.cuGraphLaunch(executable, raw_stream_);
        cuda_.cuStreamSynchronize(raw_stream_);
      }
    });
    run_raw([&] { cuda_.cuGraphExecDestroy(executable); });
  }

  void launch_raw(CUfunction function, int batches, int size) const {
    const DeviceGuard guard(device_);
    for (int batch = 0; batch < batches; ++batch) {
      for (int i = 0; i < size; ++i) {
        cuda_.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, raw_stream_, nullptr, nullptr);
      }
      cuda_.cuStreamSynchronize(raw_stream_);
    }
  }

  bench::Pairing compare(const std::function<void()>& ours,
                         const std::function<void()>& raw) const {
    const auto ours_to_the_end = [&] {
      ours();
      stream_.synchronize();
    };
    return bench::pair_up(rounds_, ours_to_the_end, [&] { run_raw(raw); });
  }

  /// Magnitudes between 0.5 and 2, of either sign. A GPU multiplies zeros faster than real data.
  [[nodiscard]] Buffer random_matrix(std::size_t side) const {
    std::vector<std::uint16_t> values(side * side);
    std::uint32_t state = 1;
    for (std::uint16_t& value : values) {
      state = state * 1664525 + 1013904223;
      value = 0x3f00 | (state >> 16 & 0x80ff);
    }
    Buffer buffer = stream_.allocate(values.size() * 2);
    stream_.upload(buffer, values);
    return buffer;
  }

  Device device_;
  Stream stream_;
  bool small_;
  int rounds_;
  RawDriver cuda_;
  CUstream raw_stream_ = nullptr;
};

}  // namespace

int main(int count, char** words) {
  const bool small = count == 2 && std::string_view(words[1]) == "--small";
  if (count > 1 && !small) {
    std::fputs("usage: cuda_bench [--small]\n", stderr);
    return 2;
  }
  return bench::run_on_first_device("cuda", [&](Device device) {
    const Measurements measure(device, small);
    measure.launches();
    measure.allocation();
    measure.copies();
    measure.pieces();
    measure.pinning();
    measure.product();
  });
}
