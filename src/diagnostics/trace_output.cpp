#include "diagnostics/trace_output.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "base/format.hpp"
#include "device/device_state.hpp"

namespace oarlock::detail {

void TraceOutput::open(const std::string& path) {
  auto file = std::make_unique<TraceFile>(path);
  const std::lock_guard lock(mutex_);
  file_ = std::move(file);
  processes_.clear();
  named_threads_.clear();
  origin_ = trace_clock();
}

std::string TraceOutput::close() {
  const std::lock_guard lock(mutex_);
  const std::int64_t now = trace_clock();
  for (const auto& [id, range] : ranges_) draw(range, now);
  ranges_.clear();
  return file_ ? std::exchange(file_, nullptr)->finish() : "";
}

void TraceOutput::add(const DeviceState& device, std::uint64_t track, std::int64_t time,
                      std::string_view fields) {
  const std::lock_guard lock(mutex_);
  if (file_) write(&device, track, time, fields);
}

std::uint64_t TraceOutput::begin_range(std::string_view name) {
  static std::atomic<std::uint64_t> last_id{0};  // a forked child goes on from its parent's
  OpenRange range{json_text(name), static_cast<std::uint64_t>(::syscall(SYS_gettid)), 0};
  const std::lock_guard lock(mutex_);
  if (!file_) return 0;
  if (named_threads_.insert(range.thread).second) {
    char thread_name[16] = {};
    ::prctl(PR_GET_NAME, thread_name);
    write(nullptr, range.thread, 0,
          base::format(R"("ph":"M","name":"thread_name","args":{{"name":{}}})",
                       json_text(thread_name)));
  }
  range.begin = trace_clock();
  return ranges_.emplace(++last_id, std::move(range)).first->first;
}

void TraceOutput::end_range(std::uint64_t id) noexcept {
  const std::int64_t now = trace_clock();
  const std::lock_guard lock(mutex_);
  if (const auto range = ranges_.extract(id)) draw(range.mapped(), now);
}

void TraceOutput::draw(const OpenRange& range, std::int64_t end) noexcept try {
  write(nullptr, range.thread, range.begin,
        base::format(R"("ph":"X","name":{},"dur":{})", range.name,
                     TraceFile::time(std::max<std::int64_t>(end - range.begin, 1))));
} catch (const std::bad_alloc&) {
  file_->note_gap();
}

void TraceOutput::write(const DeviceState* device, std::uint64_t track, std::int64_t time,
                        std::string_view fields) {
  const auto [process, fresh] = processes_.try_emplace(device, processes_.size() + 1);
  if (fresh) {
    file_->add(base::format(R"("ph":"M","name":"process_name","pid":{},"args":{{"name":{}}})",
                            process->second,
                            json_text(device != nullptr ? std::string_view(device->id) : "host")));
  }
  // A track's number must not equal a process's, or it is taken for that one's main thread.
  constexpr std::uint64_t first_track = 1000;
  file_->add(base::format(R"({},"pid":{},"tid":{},"ts":{})", fields, process->second,
                          first_track + track,
                          TraceFile::time(std::max<std::int64_t>(time - origin_, 0))));
}

}  // namespace oarlock::detail
