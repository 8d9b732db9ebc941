#include "memory/pool/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <map>
#include <set>
#include <system_error>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "memory/buffer_record.hpp"

namespace oarlock::detail {
namespace {

struct Recorders {
  base::Mutex<base::Rank::fields> mutex;
  std::map<std::pair<std::string, std::string>, Recorder*> by_path_and_device;
  std::set<std::string> paths_in_use;
};
constinit base::PerProcess<Recorders> recorders;

/// "run.csv" and "cuda:1" give "run.cuda-1.csv".
std::string tagged_path(std::string path, std::string tag) {
  std::replace(tag.begin(), tag.end(), ':', '-');
  const std::size_t name = path.rfind('/') + 1;
  return path.insert(std::min(path.find('.', name + 1), path.size()), "." + tag);
}

}  // namespace

Recorder& Recorder::of(const std::string& path, const std::string& device_id) {
  const std::lock_guard lock(recorders->mutex);
  Recorder*& recorder = recorders->by_path_and_device[{path, device_id}];
  if (recorder == nullptr) recorder = new Recorder(path, device_id);
  return *recorder;
}

void Recorder::open() {
  std::unique_lock lock(mutex_);
  if (opened_) return;
  std::unique_lock paths_lock(recorders->mutex);
  std::string path = path_;
  if (base::fork_generation() != 0) path = tagged_path(path, std::to_string(::getpid()));
  if (recorders->paths_in_use.contains(path)) path = tagged_path(path, device_id_);
  file_ = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file_ < 0) {
    base::fail(ErrorCode::invalid_argument, "OARLOCK_POOL: record: cannot write {}: {}",
               base::quoted(path), std::generic_category().message(errno));
  }
  recorders->paths_in_use.insert(path);
  paths_lock.unlock();
  path_ = path;
  opened_ = true;
  write("op,id,bytes,stream\n", lock);
}

std::size_t Recorder::number_of(std::uint64_t stream_id) {
  const std::lock_guard lock(mutex_);
  return stream_numbers_.try_emplace(stream_id, stream_numbers_.size()).first->second;
}

void Recorder::allocated(const BufferRecord& record) {
  const std::size_t stream = number_of(record.stream->id());
  std::unique_lock lock(mutex_);
  const std::string fields = base::format(",{},{},{}\n", next_id_++, record.size, stream);
  const std::string row = "alloc" + fields;
  live_.emplace(&record, "free" + fields);
  write(row, lock);
}

void Recorder::freed(const BufferRecord& record) noexcept {
  std::unique_lock lock(mutex_);
  if (const auto row = live_.extract(&record)) write(row.mapped(), lock);
}

void Recorder::committed(const void* reservation, arena::Range pages, std::uint64_t page_bytes,
                         std::size_t stream) noexcept {
  const base::MustNotFail they_are_mapped;
  for (std::uint64_t offset = pages.begin; offset < pages.end; offset += page_bytes) {
    Lock lock(mutex_);
    write("alloc", pages_[{reservation, offset}] = {next_id_++, page_bytes, stream}, lock);
  }
}

void Recorder::decommitted(const void* reservation, arena::Range pages,
                           std::uint64_t page_bytes) noexcept {
  for (std::uint64_t offset = pages.begin; offset < pages.end; offset += page_bytes) {
    Lock lock(mutex_);
    write("free", pages_.extract({reservation, offset}).mapped(), lock);
  }
}

void Recorder::write(const char* operation, const Page& page, Lock& lock) noexcept {
  std::array<char, 80> row{};
  std::snprintf(row.data(), row.size(), "%s,%" PRIu64 ",%" PRIu64 ",%" PRIu64 "\n", operation,
                page.id, page.bytes, page.stream);
  write(row.data(), lock);
}

void Recorder::write(std::string_view row, Lock& lock) {
  while (file_ >= 0 && !row.empty()) {
    const ssize_t written = ::write(file_, row.data(), row.size());
    if (written >= 0) {
      row.remove_prefix(written);
    } else if (const int cause = errno; cause != EINTR) {
      ::close(std::exchange(file_, -1));
      lock.unlock();
      base::log(LogLevel::error, "OARLOCK_POOL: recording to {} has stopped: {}",
                base::quoted(path_), std::generic_category().message(cause));
      return;
    }
  }
}

}  // namespace oarlock::detail
