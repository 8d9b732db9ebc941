// The campaign in which the host's `new` fails.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "campaigns.hpp"
#include "growing_cache.hpp"
#include "harness.hpp"
#include "host_faults.hpp"

namespace oarlock::soak {
namespace {

// What the program holds before the failure, all of which must work after it.
struct Possessions {
  Device device, peer;
  Stream first{device}, second{device};
  Pool pool{device};
  Buffer source = first.allocate(kib), target = pool.allocate(second, kib);
  Bytes sent = Dice(1).bytes(kib), received = Bytes(kib);
};

void move_bytes(Possessions& own) {
  const Stream &first = own.first, &second = own.second;
  const Stream beside(own.peer, {.name = "a name too long to be stored in place"});
  const Pool pool(own.device, {.virtual_memory = false});
  const Buffer wide = pool.allocate(second, 2 * kib), large = first.allocate(3 * mib);
  const Buffer host = second.allocate_host(kib), away = beside.allocate(kib);
  static std::array<std::uint8_t, kib> ordinary;
  const Buffer adopted = Buffer::adopt(first, ordinary.data(), kib,
                                       {.kind = MemoryKind::host, .release = [] {}, .pin = true});

  const Event start = first.record({.timing = true});
  first.call({}, [] {});
  first.upload(own.source, own.sent);
  first.submit({reads(own.source)}, [](Task& task) { static_cast<void>(task.workspace(kib)); });
  second.wait(first);
  second.fill(wide, std::uint32_t{0x01020304});
  second.copy(wide, own.source, {.count = 4, .bytes = 256, .destination_pitch = 512});
  second.copy(host, wide, {.count = 4, .bytes = 256, .source_pitch = 512});
  std::array<Piece, 16> reversing;
  std::array<std::int32_t, 16> even_blocks{};
  for (std::size_t index = 0; index < reversing.size(); ++index) {
    reversing[index] = {64 * index, 64 * (15 - index), 64};
    even_blocks[index] = static_cast<std::int32_t>(2 * index);
  }
  const TraceRange range("a name too long to be stored in place");
  for (int twice = 0; twice < 2; ++twice)
    second.call({reads(host, Blocks(32, even_blocks))}, [] {});
  second.copy_pieces(adopted, host, reversing);
  beside.wait(second);
  beside.copy_pieces(away, adopted, reversing);
  second.wait(beside);
  second.copy(own.target, away);
  const Event end = second.record({.timing = true});
  end.then([](const Error* /*error*/) {});
  static_cast<void>(end.done());
  second.download(own.received, own.target);
  require_bytes(own.received.data(), own.sent, "the result");
  static_cast<void>(end.since(start));
  pool.trim();
  own.device.synchronize();
}

void compute(Possessions& own) {
  const Stream& stream = own.first;
  const Buffer factor = stream.allocate(4 * sizeof(float)), square = stream.allocate(factor.size());
  stream.upload(factor, std::array{1.F, 2.F, 3.F, 4.F});
  std::array<float, 4> result{};
  if (own.device.supports(Feature::gemm) != Support::none) {
    gemm(stream, {square, 2, 2}, {factor, 2, 2}, {factor, 2, 2});
    stream.download(result, square);
    require(result == std::array{7.F, 10.F, 15.F, 22.F}, "the product is wrong");
  }
  // A rank that has failed may leave the other waiting, so these are made afresh, and abandoned.
  const auto ranks = Communicator::local({own.device, own.peer});
  const Stream streams[] = {Stream(own.device), Stream(own.peer)};
  const Buffer sums[] = {streams[0].allocate(sizeof result), streams[1].allocate(sizeof result)};
  for (const int rank : {0, 1}) streams[rank].fill(sums[rank], 1.F);
  for (const int rank : {0, 1}) {
    ranks[rank].all_reduce(streams[rank], sums[rank], sums[rank], DataType::f32, Reduction::sum);
  }
  streams[1].download(result, sums[1]);
  require(result == std::array{2.F, 2.F, 2.F, 2.F}, "the sum is wrong");
}

void replay_graphs(Possessions& own) {
  Recording inner(own.device), outer(own.device);
  const Buffer temporary = inner.stream().allocate(kib);
  inner.stream(0).upload(temporary, own.sent);
  inner.stream(1).call({}, [] {});
  inner.stream(0).copy(own.target, temporary);
  outer.stream().zero(own.target);
  outer.stream().replay(inner.finish());
  own.second.replay(outer.finish());
  own.second.download(own.received, own.target);
  require_bytes(own.received.data(), own.sent, "a replay's result");
}

void share(Possessions& own) {
  Buffer buffer = own.pool.allocate(own.first, kib, {.shareable = true});
  own.first.upload(buffer, own.sent);
  Ticket ticket = buffer.share();
  own.second.wait(Event::open(own.first.record({.timing = true}).share()));
  buffer = {};
  own.pool.trim();
  buffer = Buffer::open(own.second, std::move(ticket));
  own.second.download(own.received, buffer);
  require_bytes(own.received.data(), own.sent, "a shared buffer");
}

void run(Possessions& own) {
  move_bytes(own);
  replay_graphs(own);
  grow_and_shrink(own.first, own.second, Pool(own.device, {.guaranteed_bytes = 4 * mib}));
  share(own);
  compute(own);
}

// After a failure, whatever still runs may fail too, but nothing may write to the caller's memory.
void recover(Possessions& own) {
  std::ranges::fill(own.received, 0xee);
  for (const Device device : {own.device, own.peer}) {
    try {
      device.synchronize();
    } catch (const Error&) {
    }
  }
  own.first.clear_error();
  own.second.clear_error();
  own.second.synchronize();
  for (const Device device : {own.device, own.peer}) {
    try {
      device.synchronize();  // takes the failures of dropped streams
    } catch (const Error&) {
    }
  }
  require_bytes(own.received.data(), Bytes(kib, 0xee), "memory that a failed download had");
}

// False if the program made fewer calls of `new` than that.
bool strike(Device device, Device peer, std::int64_t nth, NewFailure::Kind kind) {
  bool struck = false;
  {
    Possessions own{device, peer};
    try {
      const NewFailure failure(nth, kind, /*only_ours=*/is_fake(device));
      run(own);
    } catch (const std::bad_alloc&) {
    } catch (const Error& error) {
      require(NewFailure::end(), error.what());
    }
    struck = NewFailure::end();
    recover(own);
    run(own);
  }
  shutdown();
  reset_without_leaks({device, peer});
  for (const std::string& complaint : take_complaints()) {
    const bool emulates_graph = complaint.find("replayed one by one") != std::string::npos;
    require(!complaint.starts_with("sim:") || emulates_graph, complaint);
  }
  return struck;
}

void sweep(const std::string& name, Device device, Device peer, std::int64_t stride) {
  for (const auto kind : {NewFailure::Kind::once, NewFailure::Kind::from_then_on}) {
    const std::string how = kind == NewFailure::Kind::once ? "once" : "from then on";
    const std::string title =
        std::string(name).append(", `new` fails ").append(how).append(" at call ");
    std::int64_t nth = 1;
    // The library's threads make the count of calls vary a little.
    for (int misses = 0; misses < 3; nth += stride) {
      begin_case(title + std::to_string(nth));
      misses = strike(device, peer, nth, kind) ? 0 : misses + 1;
    }
    require(nth > 20, "`new` hardly ever failed");
    std::printf("%-22s %-12s %8ld\n", name.c_str(), how.c_str(), static_cast<long>(nth));
    std::fflush(stdout);
  }
}

// A backend starts once in a process, so each failure takes a child.
void sweep_discovery(const std::string& backend) {
  constexpr int not_struck = 64;
  const bool only_ours = backend != "cpu" && backend != "sim";
  const auto discover = [&] { static_cast<void>(Device(backend, 0)); };
  for (std::int64_t nth = 1;; ++nth) {
    begin_case(backend + ", `new` fails in discovery at call " + std::to_string(nth));
    const pid_t child = ::fork();
    if (child == 0) {
      try {
        const NewFailure failure(nth, NewFailure::Kind::once, only_ours);
        discover();
      } catch (const std::bad_alloc&) {
      } catch (const Error& error) {
        require(error.code() == ErrorCode::out_of_memory, error.what());
      }
      if (!NewFailure::end()) ::_exit(not_struck);
      discover();
      ::_exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == not_struck) return;
    require(status == 0, "its wait status is " + std::to_string(status));
  }
}

}  // namespace

void run_host_memory(const std::string& backend, std::int64_t stride) {
  sweep_discovery(backend);
  start_watching();
  if (backend == "cpu") return sweep("cpu", Device("cpu"), Device("cpu"), stride);
  if (backend != "sim") return sweep(backend, Device(backend, 0), Device(backend, 1), stride);
  const auto on_sim = [&](const char* name, const sim::DeviceOptions& options) {
    sweep(name, sim::add_device(options), sim::add_device(options), stride);
  };
  on_sim("sim", {});
  on_sim("sim, seeded", {.seed = 1});
  set_race_checking(true);
  const auto trace =
      std::filesystem::temp_directory_path() / ("oarlock-soak-" + std::to_string(::getpid()));
  start_trace(trace);
  std::filesystem::remove(trace);
  on_sim("sim, checked, traced", {});
}

}  // namespace oarlock::soak
