#include <algorithm>
#include <span>

#include "tools.hpp"

namespace oarlock::conformance {
namespace {

constexpr std::string_view opencl_saxpy = R"(
kernel void saxpy(int n, float a, global const float* x, global float* y) {
  const size_t i = get_global_id(0);
  if (i < n) y[i] = a * x[i] + y[i];
})";

constexpr std::string_view cuda_saxpy = R"(
extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
})";

/// For a machine that has a driver and no compiler.
constexpr std::string_view ptx_saxpy = R"(.version 7.0
.target sm_50
.address_size 64
.visible .entry saxpy(.param .u32 n, .param .f32 a, .param .u64 x, .param .u64 y) {
  .reg .pred outside;
  .reg .u32 i, group, size, thread, count;
  .reg .u64 offset, from, to;
  .reg .f32 scale, term, sum;
  mov.u32 group, %ctaid.x;
  mov.u32 size, %ntid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 i, group, size, thread;
  ld.param.u32 count, [n];
  setp.ge.u32 outside, i, count;
  @outside ret;
  ld.param.f32 scale, [a];
  ld.param.u64 from, [x];
  ld.param.u64 to, [y];
  mul.wide.u32 offset, i, 4;
  add.u64 from, from, offset;
  add.u64 to, to, offset;
  ld.f32 term, [from];
  ld.f32 sum, [to];
  fma.rn.f32 sum, scale, term, sum;
  st.f32 [to], sum;
  ret;
}
)";

constexpr int saxpy_count = 1000;
constexpr std::size_t saxpy_bytes = saxpy_count * sizeof(float);

LaunchShape groups_of(std::uint64_t threads) {
  return {.groups = (saxpy_count + threads - 1) / threads, .group_size = threads};
}

LaunchShape shape_for(const Kernel& saxpy) {
  return groups_of(std::min<std::uint64_t>(saxpy.max_group_size(), 64));
}

Program program_from_ptx(Device device) {
  if (device.backend() != "cuda") skip("the device does not take PTX");
  return Program::load(device, std::as_bytes(std::span(ptx_saxpy)));
}

bool has_compiler(Device device) {
  need(device, Feature::programs);
  if (device.backend() == "opencl") return true;
  if (device.backend() != "cuda") skip("the suite has no kernel in this backend's language");
  return device.library_version("nvrtc").has_value();
}

Program saxpy_program(Device device) {
  if (!has_compiler(device)) return program_from_ptx(device);
  return Program::compile(device, device.backend() == "cuda" ? cuda_saxpy : opencl_saxpy);
}

Buffer floats_of(const Stream& stream, float value, std::size_t bytes = saxpy_bytes) {
  Buffer buffer = stream.allocate(bytes);
  stream.fill(buffer, value);
  return buffer;
}

void check_floats(const Stream& stream, View view, float expected,
                  SourceLine where = SourceLine::here()) {
  std::vector<float> values(view.size() / sizeof(float));
  stream.download(values, view);
  for (const float value : values) check_equal(value, expected, "an element", where);
}

void check_saxpy(Device device, const Kernel& saxpy) {
  const Stream stream(device);
  const Buffer x = floats_of(stream, 3), y = floats_of(stream, 1);
  stream.launch(saxpy, shape_for(saxpy), saxpy_count, 2.F, reads(x), writes(y));
  check_floats(stream, y, 7);
  const std::int32_t halves[] = {1, 0};
  stream.launch(saxpy, shape_for(saxpy), saxpy_count, 1.F, reads(x, Strided{saxpy_count, 4, 4}),
                writes(y, Blocks(saxpy_bytes / 2, halves)));
  CHECK_FAILS(invalid_argument, stream.launch(saxpy, shape_for(saxpy), saxpy_count, 1.F, reads(x),
                                              writes(y, Blocks(saxpy_bytes, halves))));
  check_floats(stream, y, 10);
}

}  // namespace

PROMISE("programs: a kernel runs, even after its program's handle has gone") {
  const Kernel saxpy = saxpy_program(device).kernel("saxpy");
  CHECK_EQ(saxpy.name(), "saxpy");
  check_saxpy(device, saxpy);
}

PROMISE("programs: a binary loads as the same program") {
  check_saxpy(device, Program::load(device, saxpy_program(device).binary()).kernel("saxpy"));
}

PROMISE("programs: PTX loads without a null at its end") {
  check_saxpy(device, program_from_ptx(device).kernel("saxpy"));
}

PROMISE("programs: a kernel takes slices, and empty ones, and touches nothing around them") {
  const Kernel saxpy = saxpy_program(device).kernel("saxpy");
  const Stream stream(device);
  const Buffer whole = floats_of(stream, 1, 16 * kib), nothing = stream.allocate(0);
  const View x = whole.slice(12 * kib, saxpy_bytes), y = whole.slice(4 * kib, saxpy_bytes);
  stream.launch(saxpy, shape_for(saxpy), saxpy_count, 4.F, reads(x), writes(y));
  stream.launch(saxpy, shape_for(saxpy), 0, 4.F, reads(nothing), writes(y.slice(4, 0)));
  check_floats(stream, whole.slice(0, 4 * kib), 1);
  check_floats(stream, y, 5);
  check_floats(stream, whole.slice(4 * kib + saxpy_bytes, 12 * kib - saxpy_bytes), 1);
}

PROMISE("programs: a launch that must wait keeps its values, its memory and its kernel") {
  const Stream stream(device);
  const Buffer y = floats_of(stream, 1);
  {
    const Kernel saxpy = saxpy_program(device).kernel("saxpy");
    const Buffer x = floats_of(stream, 3);
    const Hold hold(stream);
    for (const float a : {1.F, 10.F}) {
      stream.launch(saxpy, shape_for(saxpy), saxpy_count, a, reads(x), writes(y));
    }
  }
  check_floats(stream, y, 34);
}

PROMISE("programs: threads launch one kernel at once, each with its own arguments") {
  const Kernel saxpy = saxpy_program(device).kernel("saxpy");
  on_threads(4, [&](int thread) {
    const Stream stream(device);
    const Buffer x = floats_of(stream, 1), y = floats_of(stream, 0);
    const auto a = static_cast<float>(thread + 1);
    for (int i = 0; i < 100; ++i) {
      stream.launch(saxpy, shape_for(saxpy), saxpy_count, a, reads(x), writes(y));
    }
    check_floats(stream, y, 100 * a);
  });
}

PROMISE("programs: a source that does not compile gives the compiler's log") {
  if (!has_compiler(device)) skip("the device's compiler is not installed");
  CHECK_FAILS(invalid_argument, Program::compile(device, "#error the_reason\n"))
      .naming("the_reason");
}

PROMISE("programs: bytes that are no binary, and a name that is no kernel, are errors") {
  const Program program = saxpy_program(device);
  const Bytes junk = noise(kib);
  CHECK_FAILS(invalid_argument, Program::load(device, std::as_bytes(std::span(junk))));
  CHECK_FAILS(not_found, program.kernel("absent")).naming("absent");
}

PROMISE("programs: a launch that the device cannot run is refused at the call") {
  const Kernel saxpy = saxpy_program(device).kernel("saxpy");
  const Stream stream(device);
  const Buffer y = floats_of(stream, 1);
  const auto launch = [&](LaunchShape shape) {
    stream.launch(saxpy, shape, 1, 1.F, reads(y), writes(y));
  };
  CHECK_FAILS(invalid_argument, launch({.group_size = 1 << 20})).naming("1048576");
  CHECK_FAILS(invalid_argument, launch({.group_size = {1000, 1000}})).naming("1000");
  CHECK_FAILS(invalid_argument, launch({.groups = std::uint64_t{1} << 40}));
  CHECK_FAILS(invalid_argument, launch({.shared_bytes = 1024 * mib})).naming("shared");
  check_floats(stream, y, 1);
}

PROMISE("programs: a group may have max_group_size threads, and no more") {
  const Kernel saxpy = saxpy_program(device).kernel("saxpy");
  const std::uint64_t most = saxpy.max_group_size();
  CHECK(most >= 1);
  const Stream stream(device);
  const Buffer x = floats_of(stream, 3), y = floats_of(stream, 1);
  const auto launch = [&](std::uint64_t threads) {
    stream.launch(saxpy, groups_of(threads), saxpy_count, 2.F, reads(x), writes(y));
  };
  CHECK_FAILS(invalid_argument, launch(most + 1)).naming(describe(most));
  launch(most);
  check_floats(stream, y, 7);
  CHECK_FAILS(invalid_argument, Kernel().max_group_size());
}

PROMISE("programs: shared_bytes_per_group bounds a launch's shared memory") {
  const Kernel saxpy = saxpy_program(device).kernel("saxpy");
  CHECK(device.info().shared_bytes_per_group.has_value());
  const std::uint64_t most = *device.info().shared_bytes_per_group;
  const Stream stream(device);
  const Buffer x = floats_of(stream, 3), y = floats_of(stream, 1);
  const auto launch = [&](std::size_t bytes) {
    LaunchShape shape = shape_for(saxpy);
    shape.shared_bytes = bytes;
    stream.launch(saxpy, shape, saxpy_count, 2.F, reads(x), writes(y));
  };
  CHECK_FAILS(invalid_argument, launch(most + 1)).naming("shared");
  launch(most - most / 16);  // a driver may keep a little for itself
  check_floats(stream, y, 7);
}

PROMISE("programs: arguments that do not fit the kernel are refused at the call") {
  const Kernel saxpy = saxpy_program(device).kernel("saxpy");
  if (device.backend() == "cuda" && device.info().driver_version < Version{12, 4, 0}) {
    skip("this driver does not tell a kernel's parameters");
  }
  const Stream stream(device);
  const Buffer y = floats_of(stream, 1);
  CHECK_FAILS(invalid_argument, stream.launch(saxpy, {}, 1, 1.F, writes(y))).naming("4");
  CHECK_FAILS(invalid_argument, stream.launch(saxpy, {}, 1, 1.0, reads(y), writes(y)))
      .naming("argument 1");
  CHECK_FAILS(invalid_argument, stream.launch(saxpy, {}, reads(y), 1.F, reads(y), writes(y)));
  CHECK_FAILS(invalid_argument, stream.launch(saxpy, {}, 1, 1.F, 0, writes(y)));
  check_floats(stream, y, 1);
}

PROMISE("programs: a graph keeps its kernel and its values, and gives it temporaries") {
  for (const bool native : {true, false}) {
    Recording recording(device, {.native = native});
    const Stream stream(device), inside = recording.stream();
    const Buffer y = floats_of(stream, 1);
    {
      const Kernel saxpy = saxpy_program(device).kernel("saxpy");
      const Buffer x = floats_of(inside, 2);
      CHECK_FAILS(invalid_argument,
                  inside.launch(saxpy, groups_of(1 << 20), saxpy_count, 3.F, reads(x), writes(y)));
      inside.launch(saxpy, shape_for(saxpy), saxpy_count, 3.F, reads(x), writes(y));
      const Buffer other = floats_of(inside, 5);
      inside.launch(saxpy, shape_for(saxpy), saxpy_count, 1.F, reads(other), writes(y));
    }
    const Graph graph = recording.finish();
    stream.replay(graph);
    stream.replay(graph);
    check_floats(stream, y, 23);
  }
}

}  // namespace oarlock::conformance
