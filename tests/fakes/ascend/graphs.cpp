// AscendCL's captures. What a capture makes is ready to run.
#include "fakes/ascend/common.hpp"

namespace fake::ascend {
namespace {

constexpr CaptureCodes capture_codes = {.invalid_value = invalid_parameter,
                                        .forbidden = stream_captured,
                                        .invalidated = 507903,
                                        .merged = 107032,
                                        .unmatched = 107036,
                                        .unjoined = 107025,
                                        .isolated = capture_dependency,
                                        .implicit = 107031,
                                        .captured_event = 107028,
                                        .wrong_thread = 107038,
                                        .wrong_state = 107029};

void require_capturing_chip() {
  if (!is_recent_chip() && family() != Family::p310) decline(not_supported);
}

}  // namespace

FAKE_API int aclmdlRICaptureBegin(void* stream, int mode) {
  return acl(__func__, [&] {
    require_capturing_chip();
    require(stream != nullptr, "the default stream cannot be captured");
    Queue& queue = stream_for_work(stream);
    if (queue.recording) refuse(stream_captured, "the stream is capturing already");
    require_a_free_stream();
    begin_capture(queue, mode, capture_codes);
  });
}

FAKE_API int aclmdlRICaptureEnd(void* stream, void** model) {
  return acl.finishing(__func__, [&] {
    out(model) = nullptr;
    Queue& queue = stream_for_work(stream);
    if (const auto plan = end_capture(queue, capture_codes)) {
      instantiate(model, plan, *queue.context);
    }
  });
}

FAKE_API int aclmdlRICaptureGetInfo(void* stream, int* status, void** model) {
  return acl(__func__, [&] {
    require_capturing_chip();
    out(status) = static_cast<int>(capture_of(stream_named(stream)));
    if (model != nullptr) *model = nullptr;
  });
}

FAKE_API int aclmdlRICaptureThreadExchangeMode(int* mode) {
  return acl.finishing(__func__, [&] {
    require_capturing_chip();
    exchange_capture_mode(mode);
  });
}

FAKE_API int aclmdlRIExecuteAsync(void* handle, void* stream) {
  return acl(__func__, [&] {
    Queue& queue = stream_for_work(stream);
    forbid_while_capturing(queue, stream_captured);
    const Mark before = find_own<Executable>(handle).last;
    if (!reached(before) && before.queue.get() != &queue) {
      const auto check = [before] {
        if (!reached(before)) violation("nothing orders two runs of one model on two streams");
      };
      submit(queue, check, nullptr, Task::none);
    }
    launch_graph(find<Executable>(handle), queue);
  });
}

FAKE_API int aclmdlRIDestroy(void* handle) {
  return acl.finishing(__func__, [&] {
    const auto& model = find_own<Executable>(handle);
    if (!reached(model.last)) violation("the model is destroyed while it runs");
    remove_object(model);
  });
}

}  // namespace fake::ascend
