#include "command/work.hpp"

#include <bit>

#include "base/text.hpp"
#include "device/current_device.hpp"
#include "device/switches.hpp"
#include "memory/pools.hpp"

namespace oarlock {
namespace detail {

View Work::workspace(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  const auto best_fit = [&](auto first, auto last) {
    constexpr std::ptrdiff_t searched = 32;  // a task may ask for thousands
    if (last - first > searched) first = last - searched;
    auto best = last;
    for (; first != last; ++first) {
      if (first->size() >= bytes && (best == last || first->size() < best->size())) best = first;
    }
    return best;
  };
  workspaces_.reserve(std::bit_ceil(workspaces_.size() + 1));
  auto own = best_fit(workspaces_.begin() + workspaces_in_use_, workspaces_.end());
  if (own == workspaces_.end()) {
    std::vector<Buffer>& spares = equipment.spare_workspaces;
    if (const auto best = best_fit(spares.begin(), spares.end()); best != spares.end()) {
      workspaces_.push_back(std::move(*best));
      spares.erase(best);
    } else {
      if (!equipment.captured) {
        equipment.drop_spare_workspaces(run.behind_own_work ? tick : tick - 1);
      }
      lock.unlock();  // while it waits for memory, this thread may run other streams' work
      Buffer fresh = stream.workspace(bytes, tick);
      lock.lock();
      spares.reserve(std::bit_ceil(spares.size() + workspaces_.size() + 1));  // for the destructor
      workspaces_.push_back(std::move(fresh));
    }
    own = workspaces_.end() - 1;
  }
  Buffer& taken = workspaces_[workspaces_in_use_++];
  if (&taken != &*own) std::swap(taken, *own);
  return taken.slice(0, bytes);
}

void* Work::handle(std::string_view library) {
  const std::lock_guard lock(mutex_);
  Session& session = stream.session();
  const std::string name = base::lower(library);
  Equipment::LibraryHandle& slot = equipment.handle(name);
  const bool lent = slot.lent != nullptr;
  void* handle = lent ? slot.lent : slot.own;
  if (handle == nullptr) {
    const auto create = [&] {
      return session.driver.try_call(&OarlockBackend::create_handle, stream.queue(), name.c_str(),
                                     &handle);
    };
    if (!making_room(session, create)) {
      base::fail(ErrorCode::not_found, "{} has no library {}; lend one with Stream::set_handle",
                 session.device.id, base::quoted(library));
    }
    slot.own = handle;
    session.device.note_library(name);
  }
  if (std::ranges::find(prepared_, handle) == prepared_.end()) {
    static_cast<void>(session.driver.try_call(&OarlockBackend::prepare_handle, for_backend(session),
                                              stream.queue(), name.c_str(), handle, lent ? 1 : 0));
    prepared_.push_back(handle);
  }
  return handle;
}

template <class Body>
OarlockStatus Work::serve(const OarlockWork* table, Body body) noexcept {
  const auto& callbacks = *static_cast<const Callbacks*>(table);
  try {
    if (callbacks.owner != &callbacks.work->stream.session()) {
      base::fail(ErrorCode::unsupported,
                 "work for another device's stream has no scratch or handle");
    }
    body(*callbacks.work);
    return OARLOCK_OK;
  } catch (...) {
    const Error error = driver::current_error(ErrorCode::vendor);
    return driver::host()->fail(static_cast<OarlockStatus>(error.code()), error.vendor_code(),
                                error.what());
  }
}

const OarlockWork* Work::for_backend(const Session& owner) {
  callbacks_.struct_size = sizeof(OarlockWork);
  callbacks_.queue = queue_;
  callbacks_.work = this;
  callbacks_.owner = &owner;
  callbacks_.workspace = [](const OarlockWork* table, std::uint64_t bytes, OarlockMemory* memory) {
    return serve(table, [&](Work& work) {
      const OarlockMemory found =
          work.locate(work.workspace(bytes)).for_backend(work.stream.session().device.backend);
      // A plugin's struct may be an older, shorter one; the first release's is the least it has.
      const std::size_t size = std::clamp(
          memory->struct_size, offsetof(OarlockMemory, host) + sizeof(void*), sizeof found);
      std::memcpy(memory, &found, size);
      memory->struct_size = size;
    });
  };
  callbacks_.handle = [](const OarlockWork* table, const char* library, void** handle) {
    return serve(table, [&](Work& work) { *handle = work.handle(library); });
  };
  callbacks_.parallel_for = [](const OarlockWork* table, std::size_t count,
                               void (*body)(void*, std::size_t), void* data) {
    static_cast<const Callbacks*>(table)->work->stream.threads().parallel_for(
        count, [&](std::size_t begin, std::size_t end) {
          for (std::size_t index = begin; index < end; ++index) body(data, index);
        });
  };
  callbacks_.threads = [](const OarlockWork* table) -> std::int32_t {
    return static_cast<const Callbacks*>(table)->work->stream.threads().placement().threads;
  };
  return &callbacks_;
}

void Work::run_task(Function<void(Task&)>& body, const DeclaredViews& declared) {
  struct Leave {
    Session& session;
    EnteredDevice entered;
    ~Leave() { entered.leave(session); }
  };
  const Leave leave{stream.session(), EnteredDevice::enter(stream.session())};
  declared_ = &declared;
  Task task(*this);
  body(task);
}

Location Work::locate(View view) {
  if (const auto found = declared_ != nullptr ? declared_->find(view) : std::nullopt) return *found;
  Claims claims;
  const Claim& claim = claims.add({view}, "Task::data");
  check_reachable(stream, claim, Reach::task);
  if (checking() && view.size() != 0) {
    const std::lock_guard lock(mutex_);
    const auto holds = [&](const Buffer& workspace) {
      return Internal::record(workspace) == &claim.record();
    };
    if (std::none_of(workspaces_.rbegin(), workspaces_.rend(), holds)) {
      base::fail(ErrorCode::race,
                 "a task of {} uses the {} bytes at offset {} of {}, which it did not declare; add "
                 "reads(view) or writes(view) to its submit",
                 stream.describe(), view.size(), Internal::offset(view), claim.describe());
    }
  }
  return claim.location;
}

}  // namespace detail

Device Task::device() const { return detail::Internal::wrap(work_.stream.session().device); }
void* Task::native_stream() const { return work_.stream.native_queue(); }
void* Task::handle(std::string_view library) const { return work_.handle(library); }
void* Task::native_memory(View view) const { return work_.locate(view).native_memory(); }
std::size_t Task::native_offset(View view) const { return work_.locate(view).offset; }
View Task::workspace(std::size_t bytes) const { return work_.workspace(bytes); }
const cpu::ThreadPool& Task::threads() const { return work_.stream.threads(); }

void* Task::address(View view) const {
  const detail::Location location = work_.locate(view);
  void* address = nullptr;
  if (!location.on_host() && view.size() != 0 &&
      location.owner().driver.try_call(&OarlockBackend::task_address, location.region->handle,
                                       location.offset, view.size(), &address)) {
    return address;
  }
  return location.pointer(view.size());
}

}  // namespace oarlock
