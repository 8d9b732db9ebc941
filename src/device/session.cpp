#include "device/session.hpp"

#include "base/log.hpp"
#include "device/progress.hpp"

namespace oarlock::detail {

Session::Session(DeviceState& device)
    : device(device),
      driver(device.backend, device.index, device.id, [this] { lose(); }),
      limits(driver::sized<OarlockBackendMemoryInfo>()) {
  static_cast<void>(driver.try_call(&OarlockBackend::query_memory, &limits));
  if (limits.total_bytes == 0) limits.total_bytes = device.info.memory_bytes;
}

bool Session::reach(Session& peer) {
  if (&peer == this) return true;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(reached_, [](const auto& known) { return known.expired(); });
    const std::weak_ptr<Session> wanted = peer.weak_from_this();
    for (const auto& known : reached_) {
      if (!known.owner_before(wanted) && !wanted.owner_before(known)) return true;
    }
  }
  if (!device.can_access(peer.device)) return false;
  if (driver.table().enable_peer != nullptr &&
      !driver.try_call(&OarlockBackend::enable_peer, peer.driver.handle())) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  reached_.push_back(peer.weak_from_this());
  return true;
}

void Session::add_stream(std::shared_ptr<Progress> stream) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t id = stream->id();
  streams_.emplace(id, std::move(stream));
}

void Session::note_dropped(std::shared_ptr<Progress> stream) noexcept {
  const base::MustNotFail in_a_destructor;
  const std::lock_guard lock(mutex_);
  const std::uint64_t id = stream->id();
  if (streams_.contains(id)) dropped_.emplace(id, std::move(stream));
}

void Session::remove_stream(const Progress& stream) {
  const std::lock_guard lock(mutex_);
  streams_.erase(stream.id());
  dropped_.erase(stream.id());
}

void Session::name_stream(const void* name, const Progress& stream) noexcept {
  const base::MustNotFail the_stream_exists;
  const std::lock_guard lock(mutex_);
  if (ids_by_name_.size() > 4 * streams_.size()) {
    std::erase_if(ids_by_name_,
                  [&](const auto& named) { return !streams_.contains(named.second); });
  }
  ids_by_name_[name] = stream.id();
}

std::shared_ptr<Progress> Session::find_stream(const void* name) {
  const std::lock_guard lock(mutex_);
  const auto named = ids_by_name_.find(name);
  const auto found = named != ids_by_name_.end() ? streams_.find(named->second) : streams_.end();
  return found != streams_.end() ? found->second : nullptr;
}

std::vector<std::shared_ptr<Progress>> Session::list(const Streams& streams, std::size_t most) {
  std::vector<std::shared_ptr<Progress>> result;
  const std::lock_guard lock(mutex_);
  result.reserve(std::min(most, streams.size()));
  for (const auto& [id, stream] : streams) {
    if (result.size() == most) break;
    result.push_back(stream);
  }
  return result;
}

std::vector<std::shared_ptr<Progress>> Session::streams() { return list(streams_, SIZE_MAX); }

std::vector<std::shared_ptr<Progress>> Session::dropped_streams(std::size_t most) {
  return list(dropped_, most);
}

void Session::keep_unseen(Failure failure) noexcept {
  constexpr std::size_t most = 64;  // one would do, but that an event may yet show it
  const base::MustNotFail or_the_failure_is_lost;
  const std::lock_guard lock(mutex_);
  std::erase_if(unseen_, [](const Failure& kept) { return kept->seen.load(); });
  if (unseen_.size() < most) unseen_.push_back(std::move(failure));
}

Failure Session::take_unseen() noexcept {
  const std::lock_guard lock(mutex_);
  for (Failure& failure : std::exchange(unseen_, {})) {
    if (!failure->seen) return std::move(failure);
  }
  return nullptr;
}

void Session::lose() noexcept {
  const Failure fault = make_failure(*driver.lost());
  fault->seen = true;
  const base::MustNotFail or_waits_would_hang;
  std::unique_lock lock(mutex_);
  const Streams all = streams_;
  lock.unlock();
  for (const auto& [id, stream] : all) stream->lose(fault);
  base::log(LogLevel::error, "{}", fault->error.what());
}

void Session::throw_inherited() const {
  base::fail(
      ErrorCode::forked, "{}: this object was made before the process was forked; {}", device.id,
      device.backend.fork_safe() ? "make a new one in the child"
                                 : "fork before using the device, or start the child with exec");
}

}  // namespace oarlock::detail
