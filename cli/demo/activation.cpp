#include "activation.hpp"

#include <algorithm>

namespace oarlock::cli {
namespace {

constexpr std::string_view cuda_relu = R"(
extern "C" __global__ void relu(float* values, unsigned count) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count && values[index] < 0) values[index] = 0;
})";

constexpr std::string_view opencl_relu = R"(
kernel void relu(global float* values, uint count) {
  const uint index = get_global_id(0);
  if (index < count && values[index] < 0) values[index] = 0;
})";

// A NaN stays, so that verification sees it.
void relu(float* values, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    values[index] = values[index] < 0 ? 0 : values[index];
  }
}

}  // namespace

Activation::Activation(Device device, bool on_host) {
  if (on_host) return;
  const std::string_view backend = device.backend();
  const auto has = [&](Feature feature) { return device.supports(feature) != Support::none; };
  if ((backend == "cpu" || backend == "sim") && has(Feature::pointers)) {
    way_ = Way::task;
  } else if ((backend == "cuda" || backend == "opencl") && has(Feature::programs)) {
    try {
      kernel_ =
          Program::compile(device, backend == "cuda" ? cuda_relu : opencl_relu).kernel("relu");
      way_ = Way::kernel;
    } catch (const Error& error) {  // a driver that loads programs may come with no compiler
      if (error.code() != ErrorCode::unsupported && error.code() != ErrorCode::not_found) throw;
    }
  }
}

void Activation::enqueue(const Stream& stream, View values) const {
  const std::size_t count = values.size() / sizeof(float);
  if (way_ == Way::task) {
    const auto work = [values, count](Task& task) {
      float* data = task.data<float>(values);
      task.threads().parallel_for(
          count, [data](std::size_t begin, std::size_t end) { relu(data + begin, end - begin); },
          16384);
    };
    stream.submit({writes(values)}, work, "relu");
  } else if (way_ == Way::kernel) {
    const std::size_t group = std::min<std::size_t>(kernel_.max_group_size(), 64);
    stream.launch(kernel_, {(count + group - 1) / group, group}, writes(values),
                  static_cast<std::uint32_t>(count));
  } else {
    const Buffer host = stream.allocate_host(values.size());
    stream.copy(host, values);
    stream.call(
        {writes(host)}, [data = host.data<float>(), count] { relu(data, count); }, "relu");
    stream.copy(values, host);
  }
}

std::string_view Activation::name() const {
  return way_ == Way::task ? "task" : way_ == Way::kernel ? "kernel" : "host";
}

}  // namespace oarlock::cli
