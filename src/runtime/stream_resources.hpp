#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <oarlock/buffer.hpp>

#include "base/ring.hpp"
#include "order/timeline.hpp"
#include "runtime/diagnostics/race_checker.hpp"
#include "runtime/pool/stream_lanes.hpp"

namespace oarlock::detail {

class VendorEvent;

/// What a stream keeps from one operation to the next.
struct StreamResources {
  struct LibraryHandle {
    std::string library;
    void* own = nullptr;
    void* lent = nullptr;
  };

  StreamLanes lanes;

  // The issuer's alone.
  std::vector<LibraryHandle> handles;
  /// Kept only while more operations wait in the FIFO: the pool could not hand them out again
  /// before the work enqueued by then had ended.
  std::vector<Buffer> spare_workspaces;

  std::shared_ptr<order::Actor> actor;  ///< Guarded by the race checker's lock.

  struct Awaited {
    order::Tick tick = 0;
    std::shared_ptr<VendorEvent> event;
  };

  /// Kept from reuse while the vendor's queue waits for them. Guarded by the stream's mutex.
  base::Ring<Awaited> awaited;

  struct Staged {
    order::Tick tick = 0;
    std::size_t bytes = 0;
  };

  /// Uploads whose staging memory may still be in use.
  std::mutex staging_mutex;
  base::Ring<Staged> staged;
  std::size_t staged_bytes = 0, unlisted_bytes = 0;

  LibraryHandle& handle(std::string_view library) {
    for (LibraryHandle& handle : handles) {
      if (handle.library == library) return handle;
    }
    return handles.emplace_back(LibraryHandle{std::string(library)});
  }
};

}  // namespace oarlock::detail
