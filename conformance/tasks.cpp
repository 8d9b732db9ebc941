#include <array>
#include <cstring>

#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("task: it runs with its device current, and leaves the caller's alone") {
  const Stream stream(device);
  const Device other = stranger_to(device);
  set_current_device(other);
  stream.submit({}, [device](Task& task) {
    CHECK(task.device() == device);
    CHECK(current_device() == device);
  });
  stream.synchronize();
  CHECK(current_device() == other);
}

PROMISE("task: its captures may be large or move-only, and are released when it has run") {
  const Stream stream(device);
  const Trail trail;
  std::array<char, 1000> large{};
  large.back() = 'a';
  stream.submit({}, [trail, large](Task&) { trail.add({&large.back(), 1}); });
  stream.submit({}, [trail, own = std::make_unique<char>('b')](Task&) {
    trail.add({own.get(), 1});
  });
  stream.synchronize();
  CHECK_EQ(trail.text(), "ab");
  CHECK(!trail.captured());
}

PROMISE("task: it may enqueue on its own stream, behind itself") {
  const Stream stream(device);
  const Trail trail;
  stream.submit({}, [stream, trail](Task&) {
    stream.submit({}, trail.task("inner"));
    trail.add("outer ");
  });
  stream.synchronize();
  stream.synchronize();
  CHECK_EQ(trail.text(), "outer inner");
}

PROMISE("task: it finds any part of what it declared, even after the buffer has gone") {
  const Stream stream(device);
  const Hold hold(stream);
  {
    const Buffer buffer = stream.allocate(kib);
    const View whole = buffer.slice(100, 500);
    stream.submit({reads(whole)}, [whole](Task& task) {
      const Place start = place_of(task, whole), part = place_of(task, whole.slice(33, 7));
      CHECK(start != Place() && part == Place(start.first, start.second + 33));
    });
  }
  const Buffer successor = stream.allocate(kib);
  hold.release();
  stream.synchronize();
}

PROMISE("task: it may declare many buffers, from a vector") {
  const Stream stream(device);
  std::vector<Buffer> buffers(40);
  std::vector<Access> accesses;
  accesses.reserve(buffers.size());
  for (Buffer& buffer : buffers) accesses.push_back(writes(buffer = stream.allocate(64)));
  stream.submit(accesses, [accesses](Task& task) {
    for (std::size_t index = 1; index < accesses.size(); ++index) {
      CHECK(!overlap(place_of(task, accesses[index - 1].view), place_of(task, accesses[index].view),
                     64));
    }
  });
  stream.synchronize();
}

PROMISE("task: what it did not declare of a buffer that has gone is refused") {
  const Stream stream(device);
  const Hold hold(stream);
  {
    const Buffer buffer = stream.allocate(kib);
    stream.submit({reads(buffer.slice(0, 100))}, [beyond = buffer.slice(50, 51)](Task& task) {
      CHECK_FAILS(invalid_argument, place_of(task, beyond));
    });
  }
  hold.release();
  stream.synchronize();
}

PROMISE("task: it computes on device memory between two copies, on the stream's threads") {
  need_tasks_on_the_host(device);
  const cpu::ThreadPool threads({.threads = 2});
  const Stream stream(device, {.threads = threads});
  Bytes expected = noise(10000);
  const Buffer in = buffer_of(stream, expected), out = stream.allocate(in.size());
  stream.submit({reads(in), writes(out)}, [threads, in = View(in), out = View(out)](Task& task) {
    CHECK(task.threads() == threads);
    task.threads().parallel_for(in.size(), [&](std::size_t begin, std::size_t end) {
      const auto* from = task.data<const std::uint8_t>(in);
      auto* to = task.data<std::uint8_t>(out);
      for (std::size_t at = begin; at < end; ++at) to[at] = ~from[at];
    });
  });
  for (std::uint8_t& byte : expected) byte = ~byte;
  check_holds(stream, out, expected);
}

PROMISE("task: it may declare an accessible peer's memory") {
  const Device peer = sibling_of(device);
  if (!device.can_access(peer)) skip("the device cannot access " + std::string(peer.id()));
  const Stream stream(device), peer_stream(peer);
  const Buffer remote = buffer_of(peer_stream, noise(kib));
  stream.wait(peer_stream);
  stream.submit({reads(remote)},
                [view = View(remote)](Task& task) { CHECK(place_of(task, view) != Place()); });
  stream.synchronize();
}

PROMISE("workspace: each has its size, and overlaps neither another nor a buffer") {
  const Stream stream(device);
  const Buffer buffer = stream.allocate(64 * kib);
  stream.submit({writes(buffer)}, [view = View(buffer)](Task& task) {
    const View first = task.workspace(64 * kib), second = task.workspace(3 * mib);
    CHECK(first.size() == 64 * kib && second.size() == 3 * mib && task.workspace(0).size() == 0);
    CHECK(!overlap(place_of(task, first), place_of(task, second), 64 * kib));
    CHECK(!overlap(place_of(task, first), place_of(task, view), 64 * kib));
  });
  stream.synchronize();
}

PROMISE("workspace: an earlier one keeps its bytes when a larger one is taken") {
  need_tasks_on_the_host(device);
  const Stream stream(device);
  const Buffer result = stream.allocate(kib);
  stream.submit({writes(result)}, [view = View(result)](Task& task) {
    const View small = task.workspace(kib);
    std::memset(task.data(small), 1, kib);
    std::memset(task.data(task.workspace(3 * mib)), 2, 3 * mib);
    std::memcpy(task.data(view), task.data(small), kib);
  });
  check_holds(stream, result, Bytes(kib, 1));
}

PROMISE("workspace: a run of tasks reuses the memory, and trim gives it back") {
  const Stream stream(device);
  const Pool pool = device.pool();
  pool.trim();
  pool.reset_peaks();
  const std::uint64_t before = pool.stats().reserved_bytes;
  const auto run_tasks = [&](int count) {
    for (int index = 0; index < count; ++index) {
      stream.submit({}, [](Task& task) { CHECK_EQ(task.workspace(4 * mib).size(), 4 * mib); });
    }
    stream.synchronize();
    return pool.stats().peak_reserved_bytes;
  };
  const std::uint64_t for_one = run_tasks(1);
  CHECK(for_one >= 4 * mib);
  CHECK(run_tasks(40) <= 2 * for_one);
  pool.trim();
  CHECK(pool.stats().reserved_bytes <= before);
}

PROMISE("workspace: one that cannot fit fails the stream as out of memory") {
  const Stream stream(device);
  stream.submit({}, [](Task& task) { static_cast<void>(task.workspace(SIZE_MAX / 2)); });
  CHECK_FAILS(out_of_memory, stream.synchronize());
}

static std::string library_of(Device device) {
  if (device.backend() == "sim") return "sim";
  if (device.backend() == "sophgo") return "bmlib";
  if (device.backend() == "kunlun" && has(device, Feature::gemm)) return "xdnn";
  for (const char* library : {"cublas", "cnnl", "mluop"}) {
    if (device.library_version(library)) return library;
  }
  skip("the device has no library with handles");
}

static void* handle_of(const Stream& stream, const std::string& library) {
  const auto handle = std::make_shared<void*>();
  stream.submit({}, [=](Task& task) { *handle = task.handle(library); });
  stream.synchronize();
  return *handle;
}

PROMISE("handle: each stream keeps one of its own") {
  const std::string library = library_of(device);
  const Stream first(device), second(device);
  void* const handle = handle_of(first, library);
  CHECK(handle != nullptr && handle_of(first, library) == handle);
  CHECK(handle_of(second, library) != handle);
}

PROMISE("handle: a lent one is used until the loan is taken back") {
  const std::string library = library_of(device);
  const Stream lender(device), stream(device);
  void* const lent = handle_of(lender, library);
  stream.set_handle(library, lent);
  CHECK(handle_of(stream, library) == lent);
  stream.set_handle(library, nullptr);
  void* const own = handle_of(stream, library);
  CHECK(own != nullptr && own != lent);
}

PROMISE("handle: an unknown library is an error that names it") {
  CHECK(!device.library_version("no_such_library"));
  CHECK_FAILS(not_found, handle_of(Stream(device), "no_such_library")).naming("no_such_library");
}

}  // namespace oarlock::conformance
