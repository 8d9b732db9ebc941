#include "capi/handles.hpp"

using namespace oarlock;
using namespace oarlock::capi;

OarlockStatus oarlock_stream_create(OarlockDevice* device, const OarlockStreamOptions* options,
                                    OarlockStream** stream) {
  return guarded([&] { OARLOCK_GIVE(stream, Stream(OARLOCK_OF(device), from_c(options))); });
}

OarlockStatus oarlock_stream_adopt(OarlockDevice* device, void* native,
                                   const OarlockStreamOptions* options, OarlockRelease release,
                                   void* data, OarlockStream** stream) {
  return guarded([&] {
    OARLOCK_GIVE(stream, Stream::adopt(OARLOCK_OF(device), native, from_c(options),
                                       release_from(release, data)));
  });
}

OarlockStatus oarlock_stream_share(OarlockStream* stream, OarlockStream** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(stream)); });
}

OarlockStatus oarlock_stream_identity(OarlockStream* stream, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(stream)); });
}

void oarlock_stream_destroy(OarlockStream* stream) { delete stream; }

OarlockStatus oarlock_stream_device(OarlockStream* stream, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, OARLOCK_OF(stream).device()); });
}

OarlockStatus oarlock_stream_id(OarlockStream* stream, uint64_t* id) {
  return guarded([&] { *OARLOCK_NEED(id) = OARLOCK_OF(stream).id(); });
}

OarlockStatus oarlock_stream_options(OarlockStream* stream, OarlockStreamOptions* options) {
  return guarded([&] {
    const StreamOptions& own = OARLOCK_OF(stream).options();
    write(OARLOCK_NEED(options),
          {0, own.name.c_str(), nullptr, static_cast<int64_t>(own.priority)});
    if (own.threads) options->threads = new OarlockThreadPool{{*own.threads}};
  });
}

OarlockStatus oarlock_stream_native(OarlockStream* stream, void** native) {
  return guarded([&] { *OARLOCK_NEED(native) = OARLOCK_OF(stream).native(); });
}

OarlockStatus oarlock_stream_set_handle(OarlockStream* stream, const char* library, void* handle) {
  return guarded([&] { OARLOCK_OF(stream).set_handle(OARLOCK_NEED(library), handle); });
}

OarlockStatus oarlock_stream_allocate(OarlockStream* stream, size_t bytes,
                                      const OarlockAllocateOptions* options,
                                      OarlockBuffer** buffer) {
  return guarded(
      [&] { OARLOCK_GIVE(buffer, OARLOCK_OF(stream).allocate(bytes, from_c(options))); });
}

OarlockStatus oarlock_stream_allocate_host(OarlockStream* stream, size_t bytes,
                                           const OarlockAllocateOptions* options,
                                           OarlockBuffer** buffer) {
  return guarded(
      [&] { OARLOCK_GIVE(buffer, OARLOCK_OF(stream).allocate_host(bytes, from_c(options))); });
}

OarlockStatus oarlock_stream_copy(OarlockStream* stream, OarlockView destination,
                                  OarlockView source) {
  return guarded(
      [&] { OARLOCK_OF(stream).copy(from_c(destination), from_c(source), callers_line()); });
}

OarlockStatus oarlock_stream_copy_rows(OarlockStream* stream, OarlockView destination,
                                       OarlockView source, OarlockRows rows) {
  return guarded([&] {
    OARLOCK_OF(stream).copy(from_c(destination), from_c(source),
                            {rows.count, rows.bytes, rows.destination_pitch, rows.source_pitch},
                            callers_line());
  });
}

OarlockStatus oarlock_stream_zero(OarlockStream* stream, OarlockView destination) {
  return guarded([&] { OARLOCK_OF(stream).zero(from_c(destination), callers_line()); });
}

OarlockStatus oarlock_stream_fill(OarlockStream* stream, OarlockView destination,
                                  const void* pattern, size_t pattern_bytes) {
  return guarded([&] {
    detail::Internal::fill(OARLOCK_OF(stream), from_c(destination), OARLOCK_NEED(pattern),
                           pattern_bytes, callers_line());
  });
}

OarlockStatus oarlock_stream_upload(OarlockStream* stream, OarlockView destination,
                                    const void* source, size_t bytes) {
  return guarded([&] {
    const auto* first = static_cast<const char*>(bytes == 0 ? source : OARLOCK_NEED(source));
    OARLOCK_OF(stream).upload(from_c(destination), std::span(first, bytes), callers_line());
  });
}

OarlockStatus oarlock_stream_download(OarlockStream* stream, void* destination, size_t bytes,
                                      OarlockView source) {
  return guarded([&] {
    auto* first = static_cast<char*>(bytes == 0 ? destination : OARLOCK_NEED(destination));
    OARLOCK_OF(stream).download(std::span(first, bytes), from_c(source), callers_line());
  });
}

OarlockStatus oarlock_stream_copy_pieces(OarlockStream* stream, OarlockView destination,
                                         OarlockView source, const OarlockPiece* pieces,
                                         size_t count) {
  return guarded([&] {
    std::vector<Piece> own;
    own.reserve(count);
    for (const OarlockPiece& piece : OARLOCK_SPAN(pieces, count)) {
      own.push_back({piece.destination, piece.source, piece.bytes});
    }
    OARLOCK_OF(stream).copy_pieces(from_c(destination), from_c(source), own, callers_line());
  });
}

static auto task_from(OarlockTaskFunction work, UserData& owned) {
  return [work = OARLOCK_NEED(work), owned = std::move(owned)](Task& running) {
    OarlockTask task{{running}};
    const CallbackScope scope;
    scope.finish(work(&task, owned.get()));
  };
}

static auto call_from(OarlockCallFunction callback, UserData& owned) {
  return [callback = OARLOCK_NEED(callback), owned = std::move(owned)] {
    const CallbackScope scope;
    scope.finish(callback(owned.get()));
  };
}

OarlockStatus oarlock_stream_submit(OarlockStream* stream, const OarlockAccess* accesses,
                                    size_t access_count, OarlockTaskFunction work, void* data,
                                    OarlockRelease release, const char* label) {
  UserData owned(data, release);
  return guarded([&] {
    auto run = task_from(work, owned);
    OARLOCK_OF(stream).submit(AccessList(OARLOCK_SPAN(accesses, access_count)), std::move(run),
                              or_empty(label));
  });
}

OarlockStatus oarlock_stream_submit_parts(OarlockStream* stream, const OarlockPartAccess* accesses,
                                          size_t access_count, OarlockTaskFunction work, void* data,
                                          OarlockRelease release, const char* label) {
  UserData owned(data, release);
  return guarded([&] {
    auto run = task_from(work, owned);
    OARLOCK_OF(stream).submit(AccessList(OARLOCK_SPAN(accesses, access_count)), std::move(run),
                              or_empty(label), callers_line());
  });
}

OarlockStatus oarlock_stream_run(OarlockStream* stream, const OarlockPartAccess* accesses,
                                 size_t access_count, OarlockTaskFunction work, void* data,
                                 OarlockRelease release, const char* label) {
  UserData owned(data, release);
  return guarded([&] {
    auto run = task_from(work, owned);
    OARLOCK_OF(stream).run(AccessList(OARLOCK_SPAN(accesses, access_count)), std::move(run),
                           or_empty(label), callers_line());
  });
}

OarlockStatus oarlock_stream_call(OarlockStream* stream, const OarlockAccess* accesses,
                                  size_t access_count, OarlockCallFunction callback, void* data,
                                  OarlockRelease release, const char* label) {
  UserData owned(data, release);
  return guarded([&] {
    auto run = call_from(callback, owned);
    OARLOCK_OF(stream).call(AccessList(OARLOCK_SPAN(accesses, access_count)), std::move(run),
                            or_empty(label));
  });
}

OarlockStatus oarlock_stream_call_parts(OarlockStream* stream, const OarlockPartAccess* accesses,
                                        size_t access_count, OarlockCallFunction callback,
                                        void* data, OarlockRelease release, const char* label) {
  UserData owned(data, release);
  return guarded([&] {
    auto run = call_from(callback, owned);
    OARLOCK_OF(stream).call(AccessList(OARLOCK_SPAN(accesses, access_count)), std::move(run),
                            or_empty(label), callers_line());
  });
}

OarlockStatus oarlock_stream_record(OarlockStream* stream, const OarlockEventOptions* options,
                                    OarlockEvent** event) {
  return guarded(
      [&] { OARLOCK_GIVE(event, OARLOCK_OF(stream).record({read(options).timing != 0})); });
}

OarlockStatus oarlock_stream_wait_event(OarlockStream* stream, OarlockEvent* event) {
  return guarded([&] { OARLOCK_OF(stream).wait(OARLOCK_OF(event)); });
}

OarlockStatus oarlock_stream_wait_stream(OarlockStream* stream, OarlockStream* other) {
  return guarded([&] { OARLOCK_OF(stream).wait(OARLOCK_OF(other)); });
}

OarlockStatus oarlock_stream_done(OarlockStream* stream, int32_t* done) {
  return guarded([&] { *OARLOCK_NEED(done) = OARLOCK_OF(stream).done() ? 1 : 0; });
}

OarlockStatus oarlock_stream_synchronize(OarlockStream* stream, int64_t timeout) {
  return guarded([&] { OARLOCK_OF(stream).synchronize(timeout_from(timeout)); });
}

OarlockStatus oarlock_stream_clear_error(OarlockStream* stream) {
  return guarded([&] { OARLOCK_OF(stream).clear_error(); });
}

OarlockStatus oarlock_task_device(OarlockTask* task, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, OARLOCK_OF(task).device()); });
}

OarlockStatus oarlock_task_native_stream(OarlockTask* task, void** native) {
  return guarded([&] { *OARLOCK_NEED(native) = OARLOCK_OF(task).native_stream(); });
}

OarlockStatus oarlock_task_handle(OarlockTask* task, const char* library, void** handle) {
  return guarded([&] { *OARLOCK_NEED(handle) = OARLOCK_OF(task).handle(OARLOCK_NEED(library)); });
}

OarlockStatus oarlock_task_data(OarlockTask* task, OarlockView view, void** address) {
  return guarded([&] { *OARLOCK_NEED(address) = OARLOCK_OF(task).data(from_c(view)); });
}

OarlockStatus oarlock_task_native(OarlockTask* task, OarlockView view, void** memory,
                                  size_t* offset) {
  return guarded([&] {
    const Task& own = OARLOCK_OF(task);
    std::tie(*OARLOCK_NEED(memory), *OARLOCK_NEED(offset)) =
        std::pair(own.native_memory(from_c(view)), own.native_offset(from_c(view)));
  });
}

OarlockStatus oarlock_task_workspace(OarlockTask* task, size_t bytes, OarlockView* view) {
  return guarded([&] { *OARLOCK_NEED(view) = to_c(OARLOCK_OF(task).workspace(bytes)); });
}

OarlockStatus oarlock_task_threads(OarlockTask* task, OarlockThreadPool** threads) {
  return guarded([&] { OARLOCK_GIVE(threads, OARLOCK_OF(task).threads()); });
}

OarlockStatus oarlock_event_create(OarlockEvent** event) {
  return guarded([&] { OARLOCK_GIVE(event, Event()); });
}

OarlockStatus oarlock_event_share(OarlockEvent* event, OarlockEvent** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(event)); });
}

OarlockStatus oarlock_event_identity(OarlockEvent* event, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(event)); });
}

void oarlock_event_destroy(OarlockEvent* event) { delete event; }

OarlockStatus oarlock_event_done(OarlockEvent* event, int32_t* done) {
  return guarded([&] { *OARLOCK_NEED(done) = OARLOCK_OF(event).done() ? 1 : 0; });
}

OarlockStatus oarlock_event_synchronize(OarlockEvent* event, int64_t timeout) {
  return guarded([&] { OARLOCK_OF(event).synchronize(timeout_from(timeout)); });
}

OarlockStatus oarlock_event_then(OarlockEvent* event, OarlockEventFunction callback, void* data,
                                 OarlockRelease release) {
  UserData owned(data, release);
  return guarded([&] {
    OARLOCK_OF(event).then(
        [callback = OARLOCK_NEED(callback), owned = std::move(owned)](const Error* error) {
          if (error == nullptr) return callback(OARLOCK_OK, "", owned.get());
          callback(static_cast<OarlockStatus>(error->code()), error->what(), owned.get());
        });
  });
}

OarlockStatus oarlock_event_since(OarlockEvent* event, OarlockEvent* start, int64_t* nanoseconds) {
  return guarded(
      [&] { *OARLOCK_NEED(nanoseconds) = OARLOCK_OF(event).since(OARLOCK_OF(start)).count(); });
}
