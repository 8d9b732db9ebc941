// The campaign of faults.
#include <algorithm>
#include <cstdio>

#include "campaigns.hpp"
#include "fakes/control.h"
#include "growing_cache.hpp"
#include "harness.hpp"

namespace oarlock::soak {
namespace {

void multiply(const Stream& stream) {
  const Buffer factor = stream.allocate(4 * sizeof(float)), square = stream.allocate(factor.size());
  stream.upload(factor, std::array{1.F, 2.F, 3.F, 4.F});
  gemm(stream, {square, 2, 2}, {factor, 2, 2}, {factor, 2, 2});
  std::array<float, 4> result{};
  stream.download(result, square);
  require(result == std::array{7.F, 10.F, 15.F, 22.F}, "the product is wrong");
}

Graph record_and_replay(const Stream& stream) {
  const Bytes sent = Dice(2).bytes(kib);
  const Buffer target = stream.allocate(2 * kib);
  Recording recording(stream.device());
  const Stream first = recording.stream(0), second = recording.stream(1);
  const Buffer temporary = first.allocate(kib);
  first.upload(temporary, sent);
  second.wait(first);
  first.copy(target.slice(0, kib), temporary);
  second.zero(target.slice(kib, kib));
  second.call({}, [] {});
  second.copy(target.slice(kib, kib), temporary);
  Graph graph = recording.finish();
  stream.replay(graph);
  Bytes result(2 * kib);
  stream.download(result, target);
  for (const std::size_t half : {0, 1}) require_bytes(&result[half * kib], sent, "a replay");
  return graph;
}

/// The buffer is opened once its maker's has gone, so that the driver has to import it.
void share_and_open(const Stream& stream) {
  Event::open(stream.record({.timing = true}).share()).synchronize();
  if (stream.device().supports(Feature::shareable_memory) == Support::none) return;
  const Bytes sent = Dice(3).bytes(kib);
  Buffer buffer = stream.allocate(2 * kib, {.shareable = true});
  stream.upload(buffer.slice(0, kib), sent);
  Ticket ticket = buffer.share();
  buffer = {};
  stream.device().pool().trim();
  buffer = Buffer::open(stream, std::move(ticket));
  Bytes result(2 * kib);
  stream.download(result, buffer);
  require_bytes(result.data(), sent, "a shared buffer");
  require_bytes(&result[kib], Bytes(kib), "a shared buffer's zeros");
}

/// Takes bytes through every kind of copy and wait. If it returns, its results were right.
/// Dropping a graph waits for its private queues, with nobody left to be told, so it returns that.
Graph representative_program(Device device, Device peer) {
  const Stream first(device), second(device, {.priority = Priority::high}), beside(peer);
  const Pool pool(device, {.virtual_memory = false});
  Bytes expected = Dice(1).bytes(kib);
  const Buffer source = first.allocate(kib), wide = pool.allocate(second, 2 * kib);
  const Buffer host = second.allocate_host(kib), away = beside.allocate(kib);

  const Event start = first.record({.timing = true});
  first.upload(source, expected);
  first.submit({reads(source)}, [](Task& /*task*/) {});
  second.fill(wide, std::uint32_t{0x01020304});
  second.wait(first);
  second.copy(wide, source, {.count = 4, .bytes = 256, .destination_pitch = 512});
  second.copy(host, wide, {.count = 4, .bytes = 256, .source_pitch = 512});
  second.call({writes(host)}, [byte = host.data<std::uint8_t>()] { ++*byte; });
  alignas(4 * kib) static std::array<std::uint8_t, 4 * kib> ordinary;
  const Buffer pinned =
      Buffer::adopt(second, ordinary.data(), kib, {.kind = MemoryKind::host, .pin = true});
  const Piece swapping_halves[] = {{0, 512, 512}, {512, 0, 512}};
  second.copy_pieces(pinned, host, swapping_halves);
  second.copy_pieces(source, pinned, swapping_halves);
  beside.wait(second);
  beside.copy(away, source);
  first.wait(beside);
  first.copy(source, away);
  first.zero(source.slice(512, 512));
  const Event end = first.record({.timing = true});
  end.then([](const Error* /*error*/) {});
  static_cast<void>(end.done());
  static_cast<void>(end.since(start));

  ++expected[0];
  std::fill(expected.begin() + 512, expected.end(), 0);
  Bytes result(kib);
  first.download(result, source);
  require_bytes(result.data(), expected, "the result");
  std::uint32_t between_rows[1] = {};
  second.download(between_rows, wide.slice(256, sizeof between_rows));
  require(between_rows[0] == 0x01020304, "the fill is wrong");
  if (device.supports(Feature::gemm) != Support::none) multiply(first);
  Graph graph = record_and_replay(second);
  grow_and_shrink(first, second, device.pool());
  share_and_open(first);
  static_cast<void>(device.memory());
  for (const Stream& stream : {first, second, beside}) stream.synchronize();
  return graph;
}

struct Kind {
  const char* name;
  ErrorCode on_sim;
  OarlockFakeFailure on_fake;
};

constexpr Kind kinds[] = {{"error", ErrorCode::vendor, OARLOCK_FAKE_ERROR},
                          {"no memory", ErrorCode::out_of_memory, OARLOCK_FAKE_OUT_OF_MEMORY},
                          {"device lost", ErrorCode::device_lost, OARLOCK_FAKE_STICKY}};

template <class Body>
std::optional<Error> error_of(Body body) {
  try {
    body();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

bool contains_any(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return name.find(word) != name.npos; });
}

/// Whether the vendor's function only gives or puts something back, with nobody left to be told.
bool gives_back(std::string_view function) {
  return contains_any(function, {"Destroy", "destroy", "Free", "free", "Release", "Unmap", "Unload",
                                 "unload", "nregister", "ResetDevice", "cublasSetMathMode"});
}

/// Whether a backend or the pool has a sound way round that function's failure.
bool has_way_round(std::string_view function, ErrorCode code) {
  const bool binds = contains_any(function, {"Current", "GetDevice", "SetDevice", "current_device",
                                             "set_device", "CaptureMode"});
  // Questions about what the device has, and quicker ways to do what the runtime can do itself.
  const bool optional =
      contains_any(function, {"Attribute", "get_attr", "bm_get_", "xpuml", "Granularity",
                              "PeerAccess", "AccessPeer", "Reserve", "NotifierCreate",
                              "CreateEvent", "bm_memcpy_c2c", "bm_memcpy_d2d", "bm_memset",
                              "HostRegister", "host_register", "CaptureGetInfo", "cnrtMemcpy2D"});
  const bool looks_full = function == "cnrtMalloc";  // its general failure also means no memory
  const bool grows_pool =
      contains_any(function, {"a call", "alloc", "Alloc", "MemCreate", "Map", "Reserve", "Access",
                              "MemGetInfo", "GetMemInfo", "GetLogicDevId", "ShareableHandle"});
  const bool makes_room = function == "cuStreamCreateWithPriority";  // from the pools' idle memory
  return binds || optional || looks_full ||
         ((grows_pool || makes_room) && code == ErrorCode::out_of_memory);
}

/// One fault, from its injection until the driver is whole again.
class Fault {
 public:
  Fault(Device device, const Kind& kind, std::int64_t nth)
      : device_(device), vendor_(device.backend()), nth_(nth) {
    if (is_fake(device)) {
      oarlock_fake_fail(vendor_.c_str(), nullptr, nth, kind.on_fake);
    } else {
      sim::inject_fault(device, kind.on_sim, nth - 1);
    }
  }
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault() {
    if (is_fake(device_)) oarlock_fake_reset(vendor_.c_str());
  }

  /// The function that it has struck, if it has. On sim, asking sets off one that is still waiting.
  [[nodiscard]] std::optional<std::string> victim() const {
    if (is_fake(device_)) {
      const char* function = oarlock_fake_failed_call(vendor_.c_str());
      return function != nullptr ? std::optional<std::string>(function) : std::nullopt;
    }
    for (std::int64_t call = 0; call < nth_; ++call) {
      if (error_of([&] { static_cast<void>(device_.memory()); })) return std::nullopt;
    }
    return "a call";
  }

 private:
  Device device_;
  std::string vendor_;
  std::int64_t nth_;
};

class Sweep {
 public:
  Sweep(Device device, Device peer, const Kind& kind) : device_(device), peer_(peer), kind_(kind) {}

  /// Returns the functions whose failure should have given an Error, and did not.
  std::string run(const std::string& name, std::int64_t stride) {
    // The library's threads make the count of calls vary a little.
    for (std::int64_t nth = 1, misses = 0; misses < 3; nth += stride) {
      begin_case(name + ", " + kind_.name + " at driver call " + std::to_string(nth));
      const std::string before = swallowed_;
      misses = strike(nth) ? 0 : misses + 1;
      // A worker's wait may be struck after the program has seen the same work succeed. That is
      // luck and harms nothing, whereas a failure that is really swallowed is so every time.
      for (int again = 0; again < 3 && swallowed_ != before; ++again) {
        swallowed_ = before;
        strike(nth);
      }
    }
    require(reported_ > 0, "no fault was reported");
    std::printf("%-22s %-12s %8d %9d %11d\n", name.c_str(), kind_.name, reported_, overcome_,
                in_release_);
    std::fflush(stdout);
    return swallowed_;
  }

 private:
  /// False if the program and the reset made fewer calls than that.
  bool strike(std::int64_t nth) {
    const Fault fault(device_, kind_, nth);
    std::optional<Graph> graph;
    const auto error = error_of([&] { graph = representative_program(device_, peer_); });
    const auto victim = error && !is_fake(device_) ? "a call" : fault.victim();
    graph.reset();
    std::vector<std::string> complaints = take_complaints();
    const auto gave_up_capture = [](const std::string& text) {
      return contains_any(text, {"replayed one by one"});
    };
    const auto failed_to_unmap = [](const std::string& text) {
      return contains_any(text, {"the driver may still hold"});
    };
    const bool replayed_instead = std::erase_if(complaints, gave_up_capture) > 0;
    if (error) {
      require(victim.has_value(), error->what());
      require(contains_any(error->what(), {device_.id(), peer_.id()}),
              std::string("the error names no device: ") + error->what());
      ++reported_;
    } else if (victim && replayed_instead) {
      ++overcome_;
    } else if (victim && std::ranges::any_of(complaints, failed_to_unmap)) {
      ++in_release_;
    } else if (victim) {
      judge_silence(*victim);
    }
    if (victim && kind_.on_sim != ErrorCode::device_lost) representative_program(device_, peer_);
    shutdown();
    reset_without_leaks({device_, peer_});
    std::ranges::move(take_complaints(), std::back_inserter(complaints));
    for (const std::string& complaint : complaints) {
      require(is_fake(device_) || contains_any(complaint, {"injected"}), complaint);
    }
    const bool in_reset = !victim && is_fake(device_) && fault.victim();
    in_release_ += in_reset ? 1 : 0;
    return victim || in_reset;
  }

  void judge_silence(const std::string& function) {
    ++(gives_back(function) ? in_release_ : overcome_);
    if (!gives_back(function) && !has_way_round(function, kind_.on_sim))
      swallowed_ += " " + function;
  }

  Device device_, peer_;
  const Kind& kind_;
  int reported_ = 0, overcome_ = 0, in_release_ = 0;
  std::string swallowed_;
};

void sweep_each_kind(const std::string& name, Device device, Device peer, std::int64_t stride) {
  begin_case(name + ", with no fault");
  representative_program(device, peer);
  reset_without_leaks({device, peer});
  std::string swallowed;
  for (const Kind& kind : kinds) swallowed += Sweep(device, peer, kind).run(name, stride);
  begin_case(name);
  require(swallowed.empty(), "no Error followed the failure of" + swallowed);
}

}  // namespace

void run_faults(const std::string& backend, std::int64_t stride) {
  std::printf("%-22s %-12s %8s %9s %11s\n", "device", "fault", "reported", "overcome",
              "in release");
  if (backend != "sim") {
    return sweep_each_kind(backend, Device(backend, 0), Device(backend, 1), stride);
  }
  using enum Feature;
  const auto sweep = [&](const char* name, const sim::DeviceOptions& options) {
    sweep_each_kind(name, sim::add_device(options), sim::add_device(options), stride);
  };
  sweep("sim", {});
  sweep("sim, seeded", {.seed = 1});
  sweep("sim, queues only", {.without = {async_copy, fill, event_timing}});
  sweep("sim, bare", {.without = {streams, fill, virtual_memory, pinned_memory}});
}

}  // namespace oarlock::soak
