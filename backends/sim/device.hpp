#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include <oarlock/backend.h>

#include "capture.hpp"
#include "common/host_product.hpp"
#include "library.hpp"
#include "objects.hpp"
#include "options.hpp"
#include "region.hpp"
#include "scheduler.hpp"

namespace oarlock::backend::sim {

/// One simulated device, open or not; never destroyed. Its public members are the table's entries.
class Device {
 public:
  Device(int index, DeviceOptions options);

  // device.cpp
  [[nodiscard]] bool has(Feature feature) const { return sim::has(options_, feature); }
  [[nodiscard]] bool can_access(const Device& peer) const;
  void describe(OarlockBackendDeviceInfo* info) const;
  void inject_fault(ErrorCode code, std::uint64_t after);
  void open();
  void close();
  void enter(std::uintptr_t* previous);
  void enable_peer(Device* peer);

  // memory.cpp
  void query_memory(OarlockBackendMemoryInfo* info);
  void allocate(std::uint64_t bytes, OarlockAllocation* allocation);
  void deallocate(void* allocation, std::uint64_t bytes);
  bool allocate_host(std::uint64_t bytes, OarlockAllocation* allocation);
  void deallocate_host(void* allocation, std::uint64_t bytes);
  bool pin_host(void* address, std::uint64_t bytes, std::int32_t read_only);
  void unpin_host(void* address);
  void adopt_memory(void* data, std::uint64_t bytes, OarlockAllocation* allocation);
  void forget_memory(void* allocation);
  void locate_memory(void* allocation, const void** whole, std::uint64_t* offset);
  bool reserve(std::uint64_t bytes, OarlockAllocation* allocation);
  void unreserve(void* allocation, std::uint64_t bytes);
  void map(void* allocation, std::uint64_t offset, std::uint64_t bytes, std::uint64_t piece_bytes);
  void unmap(void* allocation, std::uint64_t offset, std::uint64_t bytes);
  void move(void* to, std::uint64_t to_offset, void* from, std::uint64_t from_offset,
            std::uint64_t bytes);
  void create_shared(std::uint64_t bytes, std::uint64_t alignment, std::int32_t* descriptor,
                     OarlockAllocation* allocation);
  void open_shared(std::int32_t descriptor, std::uint64_t bytes, std::uint64_t alignment,
                   OarlockAllocation* allocation);
  void close_shared(void* allocation, std::uint64_t bytes);
  void task_address(void* allocation, std::uint64_t offset, std::uint64_t bytes, void** address);
  void write(void* allocation, std::uint64_t offset, const void* source, std::uint64_t bytes);
  void read(void* allocation, std::uint64_t offset, void* destination, std::uint64_t bytes);

  // queues.cpp
  void create_queue(OarlockPriority priority, void** queue);
  void adopt_queue(void* native, void** queue);
  void destroy_queue(void* queue);
  void* native_queue(void* queue);
  void synchronize_queue(void* queue);
  bool create_event(std::int32_t timing, void** event);
  void destroy_event(void* event);
  void record_event(void* event, void* queue);
  void query_event(void* event, std::int32_t* done);
  void synchronize_event(void* event);
  bool wait_event(void* queue, Device* event_device, void* event);
  void elapsed_time(void* start, void* end, std::int64_t* nanoseconds);

  // work.cpp
  bool copy(const OarlockWork* work, const OarlockCopy* copy);
  bool copy_pieces(const OarlockWork* work, const OarlockCopyPieces* copy);
  bool fill(const OarlockWork* work, const OarlockMemory* destination, std::uint64_t bytes,
            const void* pattern, std::uint32_t pattern_bytes);
  bool describe_gemm(ProductTypes types, OarlockBackendGemmInfo* info) const;
  void check_gemm(const OarlockBackendGemm* gemm) const;
  void gemm(const OarlockWork* work, const OarlockBackendGemm* gemm);
  void create_handle(void* queue, const char* library, void** handle);
  void destroy_handle(const char* library, void* handle);
  void prepare_handle(const OarlockWork* work, void* queue, const char* library, void* handle,
                      std::int32_t lent);

  // graphs.cpp
  bool can_capture(OarlockWorkKind kind);
  void begin_capture(void* const* queues, std::int32_t count, void** capture);
  void mark_capture(void* capture, void* queue, void** mark);
  void wait_in_capture(void* capture, void* queue, void* mark);
  void end_capture(void* capture, void** graph);
  void discard_capture(void* capture);
  void launch_graph(void* graph, void* queue);
  void destroy_graph(void* graph);

 private:
  struct Allocation {
    enum class Kind { plain, reservation, shared, pinned, adopted } kind;
    std::shared_ptr<Region> region;
    Region::Range range;  // all of the region, unless adopted
    void* name;
  };
  struct Event {
    bool timing = false;
    Mark mark{};
    Clock::time_point time{};
  };
  struct Fault {
    ErrorCode code;
    std::uint64_t after;
  };

  /// Starts each entry that can fail. Throws the injected fault when it is due, after `goal`.
  void driver_call(const char* entry, const Mark& goal = {});
  void throw_if_lost(const char* entry) const;
  void require(Feature feature) const;
  /// For misuse in an entry that cannot fail.
  void complain(const std::string& fault) const;

  void charge(std::uint64_t bytes);
  void publish(Allocation::Kind kind, const std::shared_ptr<Region>& region, Region::Range range,
               OarlockAllocation* allocation);
  std::uint64_t release(Allocation::Kind kind, void* allocation, std::uint64_t bytes);
  Allocation reservation(void* allocation) const;
  Claim claim(void* allocation, std::uint64_t offset, std::uint64_t bytes) const;
  static Claim claim(const OarlockMemory& memory, std::uint64_t bytes);
  Claim claim_matrix(const OarlockBackendMatrix& matrix, std::int64_t rows, std::int64_t columns);

  Mark recorded(void* event) const;
  void wait_for(const char* entry, const Mark& goal);
  [[nodiscard]] bool can_copy(const OarlockWork& work, const OarlockMemory& destination,
                              const OarlockMemory& source) const;
  void run(const OarlockWork& work, Recipe recipe);
  /// Throws if it is being captured.
  std::shared_ptr<Queue> running_queue(void* queue) const;
  std::shared_ptr<Capture> close_capture(void* capture);

  const int index_;
  const DeviceOptions options_;
  std::atomic<bool> open_{false}, lost_{false};
  std::atomic<std::uint64_t> used_bytes_{0};
  Engine engine_;
  const std::shared_ptr<Queue> default_queue_;
  Objects<Allocation> allocations_{"allocation"};
  Objects<std::shared_ptr<Queue>> queues_{"queue"};
  Objects<std::shared_ptr<Event>> events_{"event"};
  Objects<std::shared_ptr<LibraryHandle>> handles_{"library handle"};
  Objects<std::shared_ptr<Capture>> captures_{"capture"};
  Objects<std::shared_ptr<std::vector<Recipe>>> graphs_{"graph"};

  std::mutex mutex_;
  std::optional<Fault> fault_;
  std::set<const Device*> peers_;
};

}  // namespace oarlock::backend::sim
