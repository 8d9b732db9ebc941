#include <algorithm>
#include <bit>
#include <cctype>

#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("device: its id, in any letter case, names it again") {
  std::string id(device.id());
  CHECK_EQ(id, std::string(device.backend()) + ":" + describe(device.index()));
  for (char& letter : id) letter = static_cast<char>(std::toupper(letter));
  CHECK(Device(id) == device && Device(device.backend(), device.index()) == device);
  CHECK_EQ(std::hash<Device>{}(Device(id)), std::hash<Device>{}(device));
  CHECK(devices(device.backend()).at(device.index()) == device);
}

PROMISE("device: it has a name, and can access its own memory") {
  CHECK(!device.info().name.empty());
  CHECK(device.can_access(device));
}

PROMISE("device: its warp, shared memory, node and PCI address are unknown or well formed") {
  const DeviceInfo& info = device.info();
  CHECK(std::has_single_bit(static_cast<unsigned>(info.warp_size.value_or(1))));
  CHECK(info.shared_bytes_per_group.value_or(kib) >= kib);
  CHECK(info.numa_node.value_or(0) >= 0);
  std::string form = info.pci_address;
  std::ranges::replace_if(
      form, [](char c) { return std::isdigit(c) || (c >= 'a' && c <= 'f'); }, '0');
  CHECK(form.empty() || form.ends_with("0000:00:00.0"));
}

PROMISE("device: streams, copies and fills are there, natively or emulated") {
  CHECK(has(device, Feature::streams) && has(device, Feature::async_copy) &&
        has(device, Feature::fill));
}

PROMISE("device: its memory figures agree with each other") {
  const MemoryInfo memory = device.memory();
  if (memory.driver_total_bytes == 0) skip("the driver does not report its memory");
  CHECK(memory.available_bytes > 0 && memory.available_bytes <= memory.total_bytes);
  CHECK(memory.total_bytes <= memory.driver_total_bytes);
  CHECK(memory.driver_free_bytes <= memory.driver_total_bytes);
}

PROMISE("device: synchronize waits for every stream, and can time out") {
  const Stream first(device), second(device);
  const Trail trail;
  const Hold hold(second);
  first.call({}, trail.call("x"));
  second.call({}, trail.call("x"));
  CHECK_FAILS(timeout, device.synchronize(a_moment));
  hold.release();
  device.synchronize();
  CHECK_EQ(trail.text(), "xx");
}

PROMISE("guard: guards nest, and restore even when an exception passes") {
  const Device other = stranger_to(device);
  set_current_device(other);
  CHECK_FAILS(vendor, [&] {
    const DeviceGuard outer(device);
    {
      const DeviceGuard inner(other);
      CHECK(current_device() == other);
    }
    CHECK(current_device() == device);
    throw Error(ErrorCode::vendor, "passing through");
  }());
  CHECK(current_device() == other);
}

PROMISE("guard: it binds only its own thread") {
  const DeviceGuard guard(device);
  on_threads(1, [&](int) { set_current_device(stranger_to(device)); });
  CHECK(current_device() == device);
}

PROMISE("guard: objects are made, used and dropped under a guard for a second device") {
  const Device other = sibling_of(device);
  const DeviceGuard guard(other);
  {
    const Stream stream(device);
    const Buffer buffer = Pool(device).allocate(stream, kib);
    stream.upload(buffer, noise(kib));
    stream.record().synchronize();
    check_holds(stream, buffer, noise(kib));
  }
  device.pool().trim();
  CHECK(current_device() == other);
}

PROMISE("reset: it gives everything back, and the device works afterwards") {
  for (unsigned round = 0; round < 2; ++round) {
    {
      const Stream stream = current_context(device).compute();
      const Buffer buffer = buffer_of(stream, noise(mib, round));
      check_holds(stream, buffer, noise(mib, round));
      stream.zero(buffer);
    }
    device.reset();
    CHECK_EQ(device.memory().reserved_bytes, 0);
  }
}

PROMISE("reset: it refuses while the program holds a stream, pool or guard") {
  {
    const Stream stream(device);
    CHECK_FAILS(invalid_argument, device.reset()).naming(device.id());
  }
  {
    const Pool pool = device.pool();
    CHECK_FAILS(invalid_argument, device.reset());
  }
  {
    const DeviceGuard guard(device);
    CHECK_FAILS(invalid_argument, device.reset());
  }
  device.reset();
}

PROMISE("reset: it refuses while the program holds a buffer, which keeps its bytes") {
  const Buffer buffer = buffer_of(Stream(device), noise(kib));
  device.synchronize();
  CHECK_FAILS(invalid_argument, device.reset());
  check_holds(Stream(device), buffer, noise(kib));
}

PROMISE("reset: it lets pending work end, and a plain event outlives it") {
  const Trail trail;
  Event event;
  {
    const Stream stream(device);
    stream.call({}, [] { Gate().pass(a_moment); });
    stream.call({}, trail.call("ran"));
    event = stream.record();
  }
  device.reset();
  CHECK_EQ(trail.text(), "ran");
  CHECK(event.done());
  const Stream stream(device);
  stream.wait(event);
  stream.synchronize();
}

}  // namespace oarlock::conformance
