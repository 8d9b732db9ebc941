// Failed tasks, and the ways in which AscendCL tells of failures.
#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "fakes/ascend/common.hpp"

namespace fake::ascend {

struct ExceptionInfo {
  std::uint32_t task, stream, thread, device, status;
};
using ExceptionCallback = void (*)(ExceptionInfo*);

namespace {

constexpr int copy_failed = 507013, kernel_failed = 507015;
constexpr int failure_mode_attribute = 1;
constexpr std::uint32_t no_information = 0xffffffff;

thread_local char recent_text[512] = {};
thread_local bool has_recent_text = false;
thread_local int last_error = 0;

ExceptionCallback exception_callback = nullptr;

// Failures on chips with the old scheduler, which the runtime has not collected yet.
std::vector<std::pair<std::weak_ptr<Queue>, ExceptionInfo>>& uncollected() {
  static auto* const failures = new std::vector<std::pair<std::weak_ptr<Queue>, ExceptionInfo>>;
  return *failures;
}

// The ids of destroyed streams are given out again.
int id_of(Queue& queue) {
  if (queue.id >= 0) return queue.id;
  if (queue.handle == nullptr) return queue.id = 0;
  std::set<int> taken;
  for (const auto& object : objects_of("stream")) {
    const auto& other = static_cast<const Queue&>(*object);
    if (&other.device() == &queue.device()) taken.insert(other.id);
  }
  for (queue.id = 1; taken.contains(queue.id);) ++queue.id;
  return queue.id;
}

// torch_npu puts its streams in stop mode, and they live in the default context.
bool stops_on_failure(const Context& context) {
  return context.stops_on_failure ||
         (&context == &context.device->primary && setting("torch_npu", 0) != 0);
}

void set_failure_mode(void* stream, std::uint64_t mode) {
  if (stream == nullptr && !is_recent_chip()) decline(not_supported);
  Queue& queue = own_stream(stream);
  require(mode <= 1, "the mode is unknown");
  if (fake_generation < 850 && (queue.flags & failure_mode_set) != 0) {
    refuse(not_supported, "a stream's mode is set only once");
  }
  if (mode == 0 && (queue.flags & stop_mode) != 0) {
    refuse(not_supported, "stopping cannot be undone");
  }
  queue.flags |= failure_mode_set;
  if (mode == 0) return;
  queue.flags |= stop_mode;
  queue.context->stops_on_failure = true;
}

std::uint32_t field_of(const ExceptionInfo* info, std::uint32_t ExceptionInfo::*field) {
  return info != nullptr ? info->*field : no_information;
}

}  // namespace

void handle_failed_task(Queue& queue, Queue::Operation& task) {
  const int status = task.task == Task::copy ? copy_failed : kernel_failed;
  const bool stops = stops_on_failure(*queue.context);
  task.work = [&queue, status, stops] {
    queue.fault = status;
    if (!stops) return;
    queue.context->fault = status;
    for (const auto& each : queues_of(*queue.context)) drop_work(*each);
  };
  ExceptionInfo info = {task.number, static_cast<std::uint32_t>(id_of(queue)),
                        static_cast<std::uint32_t>(task.submitter),
                        static_cast<std::uint32_t>(queue.device().ordinal),
                        static_cast<std::uint32_t>(status)};
  if (has_old_scheduler() && !stops) {
    uncollected().emplace_back(queue.weak_from_this(), info);
  } else if (exception_callback != nullptr) {
    task.ready =
        start_callback([callback = exception_callback, info]() mutable { callback(&info); });
  }
}

int take_fault(Queue& queue) {
  const int status = std::exchange(queue.fault, 0);
  std::vector<ExceptionInfo> collected;
  const auto is_own = [&](const auto& failure) { return failure.first.lock().get() == &queue; };
  for (const auto& failure : uncollected()) {
    if (status != 0 && is_own(failure)) collected.push_back(failure.second);
  }
  std::erase_if(uncollected(), is_own);
  for (ExceptionInfo& info : collected) {
    if (const ExceptionCallback callback = exception_callback)
      run_callback([&] { callback(&info); });
  }
  return status;
}

void remember_failure(int status, const char* text) {
  std::strncpy(recent_text, text, sizeof(recent_text) - 1);
  has_recent_text = true;
  last_error = status;
}

FAKE_API const char* aclGetRecentErrMsg() {
  acl.uncounted(__func__, [] {
    count(Counter::error_texts);
    if (has_old_scheduler() && bound_context() != nullptr) count(Counter::error_round_trips);
  });
  return std::exchange(has_recent_text, false) ? recent_text : nullptr;
}

FAKE_API int aclrtPeekAtLastError(int level) { return level == 0 ? last_error : invalid_parameter; }
FAKE_API int aclrtGetLastError(int level) {
  return level == 0 ? std::exchange(last_error, 0) : invalid_parameter;
}

FAKE_API int aclrtSetStreamFailureMode(void* stream, std::uint64_t mode) {
  return acl(__func__, [&] { set_failure_mode(stream, mode); });
}

FAKE_API int aclrtSetStreamAttribute(void* stream, int attribute, const std::uint64_t* value) {
  return acl(__func__, [&] {
    if (attribute != failure_mode_attribute) decline(not_supported);
    set_failure_mode(stream, out(value));
  });
}

// Gives the stream's own mode, even where another stream has made the context stop.
FAKE_API int aclrtGetStreamAttribute(void* stream, int attribute, std::uint64_t* value) {
  return acl(__func__, [&] {
    if (attribute != failure_mode_attribute) decline(not_supported);
    out(value) = (stream_named(stream).flags & stop_mode) != 0 ? 1 : 0;
  });
}

FAKE_API int aclrtStreamGetId(void* stream, std::int32_t* id) {
  return acl(__func__, [&] { out(id) = id_of(stream_named(stream)); });
}

FAKE_API int aclrtGetThreadLastTaskId(std::uint32_t* id) {
  return acl(__func__, [&] { out(id) = last_operation_number(); });
}

// The process has one, and whoever sets it is not told of the one that it replaces.
FAKE_API int aclrtSetExceptionInfoCallback(ExceptionCallback callback) {
  return acl(__func__, [&] { exception_callback = callback; });
}

FAKE_API std::uint32_t aclrtGetTaskIdFromExceptionInfo(const ExceptionInfo* info) {
  return field_of(info, &ExceptionInfo::task);
}
FAKE_API std::uint32_t aclrtGetStreamIdFromExceptionInfo(const ExceptionInfo* info) {
  return field_of(info, &ExceptionInfo::stream);
}
FAKE_API std::uint32_t aclrtGetThreadIdFromExceptionInfo(const ExceptionInfo* info) {
  return field_of(info, &ExceptionInfo::thread);
}
FAKE_API std::uint32_t aclrtGetDeviceIdFromExceptionInfo(const ExceptionInfo* info) {
  return field_of(info, &ExceptionInfo::device);
}
FAKE_API std::uint32_t aclrtGetErrorCodeFromExceptionInfo(const ExceptionInfo* info) {
  return field_of(info, &ExceptionInfo::status);
}

}  // namespace fake::ascend
