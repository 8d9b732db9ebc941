#pragma once

#include "memory/buffer_record.hpp"

namespace oarlock::detail {

/// What an issuer keeps from one command to the next, and lends to each through its Work.
struct Equipment {
  struct LibraryHandle {
    std::string library;
    void* own = nullptr;
    void* lent = nullptr;
  };

  std::vector<LibraryHandle> handles;
  /// Kept only while more commands wait in the FIFO: the pool could not hand them out again before
  /// the work enqueued by then had ended.
  std::vector<Buffer> spare_workspaces;
  bool captured = false;  ///< A vendor's graph has the workspaces' addresses, so none may go.

  LibraryHandle& handle(std::string_view library) {
    for (LibraryHandle& handle : handles) {
      if (handle.library == library) return handle;
    }
    return handles.emplace_back(LibraryHandle{std::string(library)});
  }
  void drop_spare_workspaces(order::Tick last_use) noexcept {
    for (Buffer& spare : spare_workspaces) BufferRecord::drop_after(std::move(spare), last_use);
    spare_workspaces.clear();
  }
};

}  // namespace oarlock::detail
