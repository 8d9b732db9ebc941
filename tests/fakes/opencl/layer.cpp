// A layer over the real ICD loader, which finds the missing flushes that PoCL hides.
#include <algorithm>
#include <functional>
#include <map>

#include "fakes/opencl/call.hpp"

namespace fake::opencl {
namespace {

void start_layer() {
  if (!started()) start({});
}

constexpr Library layer = {"opencl",
                           {.invalid_value = -30,
                            .invalid_handle = -30,
                            .invalid_device = -33,
                            .no_context = -34,
                            .wrong_context = -34,
                            .out_of_memory = -4,
                            .unsupported = -59,
                            .failed = -5,
                            .lost = -5,
                            .forked = -5,
                            .exited = -5},
                           start_layer};

struct Progress {
  std::uint64_t enqueued = 0, flushed = 0;
};

struct Tracked {
  const char* kind;
  int references = 1;
  std::shared_ptr<Progress> queue = nullptr;  // a queue's own, or the one that made an event
  std::uint64_t position = 0;
};

std::map<Word, Tracked>& tracked() {
  static auto* const all = new std::map<Word, Tracked>;
  return *all;
}

Tracked& live(Word handle, std::string_view kind) {
  const auto found = tracked().find(handle);
  if (found == tracked().end() || found->second.kind != kind) {
    refuse(codes().invalid_handle, "%p is not a live %s", as<void>(handle), kind.data());
  }
  return found->second;
}

Tracked& track(Word handle, const char* kind) {
  count_live(kind, 1);
  return tracked()[handle] = {kind};
}

bool is_unflushed(const Tracked& event) {
  return event.queue && event.position > event.queue->flushed;
}

Word plain(Call& call) {
  return layer(call.name, [&] { call.succeeds(); });
}

// `error_at` is the position of the status pointer, and `kind` is null for what is not counted.
Word creating(Call& call, int error_at, const char* kind) {
  int* const reported = as<int>(call.words[error_at]);
  Word made = 0;
  const int status = layer(call.name, [&] {
    use(card(0));
    int error = 0;
    call.words[error_at] = address_of(&error);
    made = call.forward();
    answer(error);
    if (made == 0 || kind == nullptr) return;
    Tracked& object = track(made, kind);
    if (object.kind == std::string_view("stream")) object.queue = std::make_shared<Progress>();
  });
  if (reported != nullptr) *reported = status;
  return made;
}

Word retaining(Call& call, const char* kind) {
  return layer(call.name, [&] {
    ++live(call.words[0], kind).references;
    call.succeeds();
  });
}

Word releasing(Call& call, const char* kind) {
  return layer.finishing(call.name, [&] {
    if (kind != nullptr) {
      Tracked& object = live(call.words[0], kind);
      if (object.kind == std::string_view("stream")) object.queue->flushed = object.queue->enqueued;
      if (--object.references == 0) {
        count_live(kind, -1);
        tracked().erase(call.words[0]);
      }
    }
    call.succeeds();
  });
}

// The wait list's length is at `waits_at`, and the list and the new event follow it.
void enqueue(Call& call, int waits_at, bool may_block, const std::function<bool()>& send) {
  use(card(0));
  const auto queue = live(call.words[0], "stream").queue;
  const Word* waits = as<Word>(call.words[waits_at + 1]);
  for (int i = 0; waits != nullptr && i < as_int(call.words[waits_at]); ++i) {
    const Tracked& event = live(waits[i], "event");
    if (event.queue != queue && is_unflushed(event)) {
      violation("a queue waits for an event whose own queue was not flushed");
    }
  }
  if (!send()) return;
  const std::uint64_t position = ++queue->enqueued;
  if (may_block && as_int(call.words[2]) != 0) queue->flushed = position;
  if (const Word* made = as<Word>(call.words[waits_at + 2])) {
    Tracked& event = track(*made, "event");
    event.queue = queue;
    event.position = position;
  }
}

Word enqueueing(Call& call, int waits_at, bool may_block = false) {
  return layer(call.name,
               [&] { enqueue(call, waits_at, may_block, [&] { return call.succeeds(); }); });
}

Word mapping(Call& call) {
  Word mapped = 0;
  int* const reported = as<int>(call.words[9]);
  const int status = layer(call.name, [&] {
    int error = 0;
    call.words[9] = address_of(&error);
    enqueue(call, 6, true, [&] { return (mapped = call.forward()) != 0; });
    answer(error);
  });
  if (reported != nullptr) *reported = status;
  return mapped;
}

Word flushing(Call& call) {
  return layer.finishing(call.name, [&] {
    use(card(0));
    Progress& queue = *live(call.words[0], "stream").queue;
    queue.flushed = queue.enqueued;
    call.succeeds();
  });
}

// The host's wait flushes the events' queues.
Word waiting(Call& call) {
  return layer.finishing(call.name, [&] {
    use(card(0));
    for (int i = 0; call.words[1] != 0 && i < as_int(call.words[0]); ++i) {
      const Tracked& event = live(as<Word>(call.words[1])[i], "event");
      if (is_unflushed(event)) event.queue->flushed = event.position;
    }
    call.succeeds();
  });
}

Word polling(Call& call) {
  constexpr int execution_status = 0x11d3;
  return layer(call.name, [&] {
    if (as_int(call.words[1]) == execution_status) {
      use(card(0));
      if (is_unflushed(live(call.words[0], "event")))
        violation("an event is polled before a flush");
    }
    call.succeeds();
  });
}

Word empty_platform() { return address_of(&layer); }

Word listing_platforms(Call& call) {
  return layer(call.name, [&] {
    const std::string mode = setting_text("mode", "");
    if (mode == "no_platform") decline(-1001);
    if (mode != "empty_platform") return static_cast<void>(call.succeeds());
    Word platforms[17] = {empty_platform()};
    unsigned found = 0;
    Call{call.name, call.function, {16, address_of(platforms + 1), address_of(&found)}}.forward();
    found = std::min(found, 16U) + 1;
    if (call.words[1] != 0) {
      std::copy_n(platforms, std::min(found, static_cast<unsigned>(call.words[0])),
                  as<Word>(call.words[1]));
    }
    if (call.words[2] != 0) *as<unsigned>(call.words[2]) = found;
  });
}

Word describing_platform(Call& call) {
  if (call.words[0] != empty_platform()) return plain(call);
  return layer(call.name, [&] { call.give_text("OpenCL 1.2 empty"); });
}

Word listing_devices(Call& call) {
  if (call.words[0] != empty_platform()) return plain(call);
  return layer(call.name, [] { decline(-1); });
}

}  // namespace

#define FAKE_CL(name, handling)                                                \
  FAKE_API Word name(FAKE_CL_WORDS(Word)) {                                    \
    static void* const function = real_function(#name);                        \
    Call call = {#name, function, {a, b, c, d, e, f, g, h, i, j, k, l, m, n}}; \
    return handling;                                                           \
  }

// clang-format off
FAKE_CL(clGetPlatformIDs, listing_platforms(call))
FAKE_CL(clGetPlatformInfo, describing_platform(call))
FAKE_CL(clGetDeviceIDs, listing_devices(call))
FAKE_CL(clFlush, flushing(call))
FAKE_CL(clFinish, flushing(call))
FAKE_CL(clWaitForEvents, waiting(call))
FAKE_CL(clGetEventInfo, polling(call))

FAKE_CL(clCreateContext, creating(call, 5, "context"))
FAKE_CL(clCreateContextFromType, creating(call, 4, "context"))
FAKE_CL(clCreateCommandQueue, creating(call, 3, "stream"))
FAKE_CL(clCreateCommandQueueWithProperties, creating(call, 3, "stream"))
FAKE_CL(clCreateBuffer, creating(call, 4, "memory"))
FAKE_CL(clCreateSubBuffer, creating(call, 4, "memory"))
FAKE_CL(clCreateUserEvent, creating(call, 1, "event"))
// CLBlast caches programs for good, so they and their kernels are not counted.
FAKE_CL(clCreateProgramWithSource, creating(call, 4, nullptr))
FAKE_CL(clCreateProgramWithBinary, creating(call, 6, nullptr))
FAKE_CL(clCreateProgramWithIL, creating(call, 3, nullptr))
FAKE_CL(clCreateKernel, creating(call, 2, nullptr))

FAKE_CL(clRetainContext, retaining(call, "context"))
FAKE_CL(clRetainCommandQueue, retaining(call, "stream"))
FAKE_CL(clRetainMemObject, retaining(call, "memory"))
FAKE_CL(clRetainEvent, retaining(call, "event"))
FAKE_CL(clReleaseContext, releasing(call, "context"))
FAKE_CL(clReleaseCommandQueue, releasing(call, "stream"))
FAKE_CL(clReleaseMemObject, releasing(call, "memory"))
FAKE_CL(clReleaseEvent, releasing(call, "event"))
FAKE_CL(clReleaseProgram, releasing(call, nullptr))
FAKE_CL(clReleaseKernel, releasing(call, nullptr))
FAKE_CL(clReleaseDevice, releasing(call, nullptr))

FAKE_CL(clEnqueueReadBuffer, enqueueing(call, 6, true))
FAKE_CL(clEnqueueWriteBuffer, enqueueing(call, 6, true))
FAKE_CL(clEnqueueReadBufferRect, enqueueing(call, 11, true))
FAKE_CL(clEnqueueWriteBufferRect, enqueueing(call, 11, true))
FAKE_CL(clEnqueueCopyBuffer, enqueueing(call, 6))
FAKE_CL(clEnqueueCopyBufferRect, enqueueing(call, 10))
FAKE_CL(clEnqueueFillBuffer, enqueueing(call, 6))
FAKE_CL(clEnqueueMapBuffer, mapping(call))
FAKE_CL(clEnqueueUnmapMemObject, enqueueing(call, 3))
FAKE_CL(clEnqueueMigrateMemObjects, enqueueing(call, 4))
FAKE_CL(clEnqueueNDRangeKernel, enqueueing(call, 6))
FAKE_CL(clEnqueueMarkerWithWaitList, enqueueing(call, 1))
FAKE_CL(clEnqueueBarrierWithWaitList, enqueueing(call, 1))

FAKE_CL(clBuildProgram, plain(call))
FAKE_CL(clCreateKernelsInProgram, plain(call))
FAKE_CL(clGetCommandQueueInfo, plain(call))
FAKE_CL(clGetContextInfo, plain(call))
FAKE_CL(clGetDeviceInfo, plain(call))
FAKE_CL(clGetEventProfilingInfo, plain(call))
FAKE_CL(clGetKernelArgInfo, plain(call))
FAKE_CL(clGetKernelInfo, plain(call))
FAKE_CL(clGetKernelWorkGroupInfo, plain(call))
FAKE_CL(clGetMemObjectInfo, plain(call))
FAKE_CL(clGetProgramBuildInfo, plain(call))
FAKE_CL(clGetProgramInfo, plain(call))
FAKE_CL(clRetainDevice, plain(call))
FAKE_CL(clRetainKernel, plain(call))
FAKE_CL(clRetainProgram, plain(call))
FAKE_CL(clSetEventCallback, plain(call))
FAKE_CL(clSetKernelArg, plain(call))
FAKE_CL(clSetMemObjectDestructorCallback, plain(call))
FAKE_CL(clSetUserEventStatus, plain(call))
// clang-format on

}  // namespace fake::opencl
