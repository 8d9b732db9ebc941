#pragma once

#include <map>
#include <memory>
#include <vector>

#include "device/device_state.hpp"
#include "device/failure.hpp"
#include "device/reaper.hpp"
#include "device/vendor_event.hpp"
#include "driver/open_device.hpp"

namespace oarlock::detail {

class Progress;
struct DeviceOrdering;
struct Schedule;

/// A device's pools, as its reset sees them.
class SessionMemory {
 public:
  /// What the program still holds, for reset's refusal: `2 buffers from pool "kv"`, `pool "kv"`.
  /// A default pool counts only while the program has a handle or a buffer of it.
  virtual std::vector<std::string> held() = 0;
  /// Pool::trim(0) on every pool.
  virtual void trim() = 0;
  /// With nothing held and no stream left: gives everything back, and drops the default pools.
  /// False if another thread has used a pool meanwhile.
  virtual bool close() noexcept = 0;

 protected:
  ~SessionMemory() = default;
};

/// Called once as a device opens; throws if a setting is malformed. memory/ defines it.
std::shared_ptr<SessionMemory> open_memory(Session& session);

/// The device's default Context, which belongs to a later folder.
class DefaultContext {
 public:
  virtual ~DefaultContext() = default;
  /// How many of the stream's handles only this holds.
  [[nodiscard]] virtual long private_handles(const Progress& stream) const = 0;
};

/// A device from its opening to its reset.
class Session : public std::enable_shared_from_this<Session> {
 public:
  explicit Session(DeviceState& device);

  DeviceState& device;
  driver::OpenDevice driver;
  /// As read when the device opened, with total_bytes filled in from the device's description.
  OarlockBackendMemoryInfo limits;
  Reaper reaper{*this};
  EventCache events{driver};
  std::shared_ptr<SessionMemory> memory;  ///< Set from opening until closing.

  /// Whether this was opened by a parent process. Its locks and threads are then unusable.
  [[nodiscard]] bool inherited() const noexcept { return generation_ != base::fork_generation(); }
  /// Throws ErrorCode::forked if inherited.
  void check_process() const {
    if (inherited()) throw_inherited();
  }

  /// Lets this device's work use the peer's memory; false if it cannot.
  bool reach(Session& peer);

  void add_stream(std::shared_ptr<Progress> stream);
  void note_dropped(std::shared_ptr<Progress> stream) noexcept;
  void remove_stream(const Progress& stream);
  /// By the vendor's name for its queue. A name that is given again means the later stream.
  void name_stream(const void* name, const Progress& stream) noexcept;
  std::shared_ptr<Progress> find_stream(const void* name);
  /// Every stream that has not been destroyed, oldest first.
  std::vector<std::shared_ptr<Progress>> streams();
  /// Those of them that have no handle left.
  std::vector<std::shared_ptr<Progress>> dropped_streams(std::size_t most = SIZE_MAX);

  /// Keeps a dropped stream's failure for Device::synchronize.
  void keep_unseen(Failure failure) noexcept;
  /// The first of those that nobody has seen since, or null. Forgets all.
  Failure take_unseen() noexcept;

  // What later folders keep for each session, each under its own lock.
  std::shared_ptr<DeviceOrdering> ordering;  ///< The race checker's.
  std::shared_ptr<Schedule> schedule;        ///< The seeded scheduler's.

  base::Mutex<base::Rank::fields> context_mutex;
  std::shared_ptr<DefaultContext> default_context;

  /// Held while a stream is adopted, so that two adoptions give one stream.
  base::RecursiveMutex<base::Rank::adoption> adoption_mutex;

 private:
  using Streams =
      std::map<std::uint64_t, std::shared_ptr<Progress>, std::less<>,
               base::Allocator<std::pair<const std::uint64_t, std::shared_ptr<Progress>>>>;

  std::vector<std::shared_ptr<Progress>> list(const Streams& streams, std::size_t most);
  void lose() noexcept;
  [[noreturn]] void throw_inherited() const;

  const std::uint32_t generation_ = base::fork_generation();
  base::Mutex<base::Rank::fields> mutex_;
  Streams streams_, dropped_;
  std::map<const void*, std::uint64_t, std::less<>,
           base::Allocator<std::pair<const void* const, std::uint64_t>>>
      ids_by_name_;
  std::vector<std::weak_ptr<Session>> reached_;
  base::Vector<Failure> unseen_;
};

}  // namespace oarlock::detail
