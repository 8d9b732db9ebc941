#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <oarlock/backend.h>

#include "common/entry.hpp"

namespace oarlock::backend {

/// The graph entries of a vendor that captures whatever its streams are given. `Vendor` has:
///
/// - `Device`, and `Queue` with a `captured` flag, which `native(queue)` turns into the stream;
/// - `Scope`, made from a device's pointer, in which all the calls below but `launch` are made;
/// - `Pause`, made likewise, which lasts from before a capture begins until it has ended;
/// - `begin(stream)`, `end(device, stream)`, which gives what `launch(device, graph, stream)` and
///   `destroy(device, graph)` take, and `abandon(stream)`. Both endings end it even if they fail;
/// - `create_event(device)`, `destroy_event(event)`, `record(event, stream)`, `wait(stream,
/// event)`.
template <class Vendor>
class StreamCapture {
 public:
  static void add_to(OarlockBackend& table) {
    table.can_capture = entry<&can_capture>;
    table.begin_capture = entry<&begin_capture>;
    table.mark_capture = entry<&mark_capture>;
    table.wait_in_capture = entry<&wait_in_capture>;
    table.end_capture = entry<&end_capture>;
    table.discard_capture = entry<&discard_capture>;
    table.launch_graph = entry<&launch_graph>;
    table.destroy_graph = entry<&destroy_graph>;
  }

 private:
  using Device = typename Vendor::Device;
  using Queue = typename Vendor::Queue;
  using Scope = typename Vendor::Scope;

  struct DestroyEvent {
    void operator()(void* event) const noexcept { Vendor::destroy_event(event); }
  };
  using Event = std::unique_ptr<void, DestroyEvent>;

  /// Some vendors' graphs name the events of their capture.
  struct Graph {
    void* native = nullptr;
    std::vector<Event> events;

    void* new_event(Device* device) {
      Event made(Vendor::create_event(device));
      return events.emplace_back(std::move(made)).get();
    }
  };

  struct Capture {
    struct Fork {
      Queue* queue;
      void* join;  // made beforehand, since a capture that is not joined cannot end cleanly
    };

    explicit Capture(Device* device) : pause(device) {}
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;
    ~Capture() {
      if (origin != nullptr) origin->captured = false;
      for (const Fork& fork : forks) fork.queue->captured = false;
    }

    void join(const Fork& fork) const {
      Vendor::record(fork.join, Vendor::native(fork.queue));
      Vendor::wait(Vendor::native(origin), fork.join);
    }
    void abandon() const noexcept {
      for (const Fork& fork : forks) {
        // A spoilt capture refuses both tries, and needs no join.
        if (fork.queue->captured && !succeeds([&] { join(fork); })) succeeds([&] { join(fork); });
      }
      Vendor::abandon(Vendor::native(origin));
    }

    typename Vendor::Pause pause;
    Queue* origin = nullptr;
    std::vector<Fork> forks;
    std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  };

  template <class Call>
  static bool succeeds(Call call) noexcept {
    try {
      call();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  /// For what must be tried even on a device that has failed.
  struct ScopeIfPossible {
    explicit ScopeIfPossible(Device* device) noexcept {
      const auto enter = [&] { scope.emplace(device); };
      if (!succeeds(enter)) succeeds(enter);
    }
    std::optional<Scope> scope;
  };

  static bool can_capture(Device* /*device*/, OarlockWorkKind kind) {
    return kind >= OARLOCK_WORK_COPY && kind <= OARLOCK_WORK_TASK;
  }

  static void begin_capture(Device* device, void* const* queues, std::int32_t count, void** begun) {
    const Scope scope(device);
    auto capture = std::make_unique<Capture>(device);
    for (std::int32_t index = 1; index < count; ++index) {
      capture->forks.push_back(
          {static_cast<Queue*>(queues[index]), capture->graph->new_event(device)});
    }
    void* start = count > 1 ? capture->graph->new_event(device) : nullptr;
    capture->origin = static_cast<Queue*>(queues[0]);
    Vendor::begin(Vendor::native(capture->origin));
    capture->origin->captured = true;
    try {
      if (start != nullptr) Vendor::record(start, Vendor::native(capture->origin));
      for (const auto& fork : capture->forks) {
        Vendor::wait(Vendor::native(fork.queue), start);
        fork.queue->captured = true;
      }
    } catch (...) {
      capture->abandon();
      throw;
    }
    *begun = capture.release();
  }

  static void mark_capture(Device* device, Capture* capture, Queue* queue, void** mark) {
    const Scope scope(device);
    *mark = capture->graph->new_event(device);
    Vendor::record(*mark, Vendor::native(queue));
  }

  static void wait_in_capture(Device* device, Capture* /*capture*/, Queue* queue, void* mark) {
    const Scope scope(device);
    Vendor::wait(Vendor::native(queue), mark);
  }

  static void end_capture(Device* device, Capture* open, void** graph) {
    const ScopeIfPossible scope(device);
    const std::unique_ptr<Capture> capture(open);
    try {
      for (const auto& fork : capture->forks) capture->join(fork);
    } catch (...) {
      capture->abandon();
      throw;
    }
    capture->graph->native = Vendor::end(device, Vendor::native(capture->origin));
    *graph = capture->graph.release();
  }

  static void discard_capture(Device* device, Capture* open) {
    const ScopeIfPossible scope(device);
    const std::unique_ptr<Capture> capture(open);
    capture->abandon();
  }

  static void launch_graph(Device* device, Graph* graph, Queue* queue) {
    Vendor::launch(device, graph->native, Vendor::native(queue));
  }

  static void destroy_graph(Device* device, Graph* dropped) {
    const ScopeIfPossible scope(device);
    const std::unique_ptr<Graph> graph(dropped);
    Vendor::destroy(device, graph->native);
  }
};

}  // namespace oarlock::backend
