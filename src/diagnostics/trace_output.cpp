#include "diagnostics/trace_output.hpp"

#include "base/format.hpp"
#include "device/device_state.hpp"

namespace oarlock::detail {

void TraceOutput::open(const std::string& path) {
  auto file = std::make_unique<TraceFile>(path);
  const std::lock_guard lock(mutex_);
  file_ = std::move(file);
  processes_.clear();
  origin_ = trace_clock();
}

std::string TraceOutput::close() {
  const std::lock_guard lock(mutex_);
  return file_ ? std::exchange(file_, nullptr)->finish() : "";
}

void TraceOutput::add(const DeviceState& device, std::uint64_t track, std::int64_t time,
                      std::string_view fields) {
  const std::lock_guard lock(mutex_);
  if (!file_) return;
  const auto [process, fresh] = processes_.try_emplace(&device, processes_.size() + 1);
  if (fresh) {
    file_->add(base::format(R"("ph":"M","name":"process_name","pid":{},"args":{{"name":{}}})",
                            process->second, json_text(device.id)));
  }
  // A track's number must not equal a process's, or it is taken for that one's main thread.
  constexpr std::uint64_t first_track = 1000;
  file_->add(base::format(R"({},"pid":{},"tid":{},"ts":{})", fields, process->second,
                          first_track + track,
                          TraceFile::time(std::max<std::int64_t>(time - origin_, 0))));
}

}  // namespace oarlock::detail
