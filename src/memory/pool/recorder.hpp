#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "arena/block.hpp"
#include "base/locks.hpp"
#include "base/reserve.hpp"

namespace oarlock::detail {

struct BufferRecord;

/// Writes one device's allocations as a trace for `oarlock replay`. Each row goes to the file at
/// once, because the runs most worth replaying are those that end in a crash.
class Recorder {
 public:
  /// The process's one recorder for the device. Never destroyed.
  static Recorder& of(const std::string& path, const std::string& device_id);

  /// Creates the file, if this is the first call. Throws if it cannot.
  void open();
  void allocated(const BufferRecord& record);
  void freed(const BufferRecord& record) noexcept;

  /// What the trace calls the stream with that id.
  std::size_t number_of(std::uint64_t stream_id);
  /// Each page of a reservation is an allocation of its own, since each may be freed alone.
  void committed(const void* reservation, arena::Range pages, std::uint64_t page_bytes,
                 std::size_t stream) noexcept;
  void decommitted(const void* reservation, arena::Range pages, std::uint64_t page_bytes) noexcept;

 private:
  using Lock = std::unique_lock<base::Mutex<base::Rank::recording>>;
  struct Page {
    std::uint64_t id, bytes, stream;
  };

  Recorder(std::string path, std::string device_id)
      : path_(std::move(path)), device_id_(std::move(device_id)) {}

  /// Stops the recording if the file cannot be written.
  void write(std::string_view row, Lock& lock);
  void write(const char* operation, const Page& page, Lock& lock) noexcept;

  Lock::mutex_type mutex_;
  std::string path_, device_id_;
  bool opened_ = false;
  int file_ = -1;
  std::uint64_t next_id_ = 0;
  std::unordered_map<std::uint64_t, std::size_t> stream_numbers_;
  std::unordered_map<const BufferRecord*, std::string> live_;     // the row of each free
  base::Map<std::pair<const void*, std::uint64_t>, Page> pages_;  // by reservation and offset
};

}  // namespace oarlock::detail
