/* The C API. Each function does what its C++ namesake does, and the C++ headers have the full
 * contracts; this one says what differs.
 *
 * Status. A function that fails returns its code, leaves its outputs alone, and keeps a message for
 * oarlock_last_error. A null argument is an error, except for options, a callback's data and
 * release, and where a comment allows it.
 *
 * Handles. A function with a handle as its output gives the caller a new one, to be passed once to
 * its `destroy`, which ignores null and never blocks. Two handles may name one object: `share`
 * makes another, and `identity` gives a number that is equal for them and for no other live object
 * of the kind. Devices need no destroying, and compare by address.
 *
 * Structs that start with `struct_size` grow in later releases: zero one and set that to its size.
 * In options, zero means the default for every field, and null for all. The others never change.
 *
 * Lists. A function with `items, capacity, count` writes the first `capacity` items and sets
 * `count` to how many there are. `items` may be null if `capacity` is 0. */
#ifndef OARLOCK_OARLOCK_H
#define OARLOCK_OARLOCK_H

#include <stddef.h>
#include <stdint.h>

#include <oarlock/constants.h>
#include <oarlock/export.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct OarlockBlocks OarlockBlocks;
typedef struct OarlockBuffer OarlockBuffer;
typedef struct OarlockCommunicator OarlockCommunicator;
typedef struct OarlockContext OarlockContext;
typedef struct OarlockDevice OarlockDevice;
typedef struct OarlockEvent OarlockEvent;
typedef struct OarlockGraph OarlockGraph;
typedef struct OarlockGuard OarlockGuard;
typedef struct OarlockKernel OarlockKernel;
typedef struct OarlockPool OarlockPool;
typedef struct OarlockProgram OarlockProgram;
typedef struct OarlockRecording OarlockRecording;
typedef struct OarlockStream OarlockStream;
typedef struct OarlockTask OarlockTask;
typedef struct OarlockThreadPool OarlockThreadPool;
typedef struct OarlockTicket OarlockTicket;
typedef struct OarlockTopology OarlockTopology;

/* ---- Errors, callbacks and text ---- */

/* Timeouts are in nanoseconds. Any negative one waits for ever. */
#define OARLOCK_FOREVER ((int64_t)-1)

/* The calling thread's last failure. The text lasts until its next one, and is empty before any. */
OARLOCK_API const char* oarlock_last_error(void);
OARLOCK_API int64_t oarlock_last_vendor_code(void);
/* For callbacks: `return oarlock_fail(OARLOCK_ERROR_TASK_FAILED, "why");`. */
OARLOCK_API OarlockStatus oarlock_fail(OarlockStatus status, const char* message);
/* "ok", "out_of_memory". */
OARLOCK_API const char* oarlock_status_name(OarlockStatus status);

/* Frees a callback's data. Called exactly once, on any thread, when the callback is no longer
 * needed: after it has run or been skipped, or if the function that took it fails. */
typedef void (*OarlockRelease)(void* data);

/* Until the guard is destroyed, the calling thread's waits ask `check`, and end with
 * OARLOCK_ERROR_INTERRUPTED once it is not 0. */
typedef int32_t (*OarlockInterruptFunction)(void* data);
OARLOCK_API OarlockStatus oarlock_interrupt_guard(OarlockInterruptFunction check, void* data,
                                                  OarlockRelease release, OarlockGuard** guard);

/* Names the caller's line, for race reports, in the thread's next copy, fill, zero, upload,
 * download, gemm, collective, submit, call, replay or oarlock_view_host. `file` is null, or text
 * that lasts for ever. */
OARLOCK_API void oarlock_set_source_line(const char* file, int32_t line);
/* OARLOCK_HERE(oarlock_stream_zero(stream, view)) */
#define OARLOCK_HERE(call) (oarlock_set_source_line(__FILE__, __LINE__), (call))

OARLOCK_API OarlockVersion oarlock_version(void);
OARLOCK_API OarlockStatus oarlock_parse_bytes(const char* text, uint64_t* bytes);
/* 16 characters hold any size. */
OARLOCK_API OarlockStatus oarlock_format_bytes(uint64_t bytes, char* text, size_t capacity);

/* ---- Devices ---- */

typedef int32_t OarlockSupport;
enum { OARLOCK_SUPPORT_NONE = 0, OARLOCK_SUPPORT_EMULATED = 1, OARLOCK_SUPPORT_NATIVE = 2 };

typedef int32_t OarlockMemoryKind;
enum { OARLOCK_MEMORY_DEVICE = 0, OARLOCK_MEMORY_HOST = 1 };

/* The features that the loaded library knows are the numbers below this. */
OARLOCK_API int32_t oarlock_feature_count(void);
/* Each name is the C++ enumerator's, or "unknown". */
OARLOCK_API const char* oarlock_feature_name(OarlockFeature feature);
OARLOCK_API const char* oarlock_support_name(OarlockSupport support);
OARLOCK_API const char* oarlock_data_type_name(OarlockDataType type);
OARLOCK_API const char* oarlock_reduction_name(OarlockReduction reduction);
OARLOCK_API OarlockStatus oarlock_size_of(OarlockDataType type, size_t* bytes);

#define OARLOCK_NO_LIMIT UINT64_MAX

/* In this struct and the next, the texts last for ever. */
typedef struct OarlockDeviceInfo {
  size_t struct_size;
  const char *id, *backend, *name, *vendor, *architecture, *uuid;
  uint64_t memory_bytes;
  int32_t index;
  int32_t compute_units; /* 0 when unknown */
  OarlockVersion compute_capability, driver_version, runtime_version;
  int32_t simulated;
  int32_t warp_size;               /* 0 when unknown */
  int32_t numa_node;               /* -1 when unknown */
  uint64_t shared_bytes_per_group; /* 0 when unknown */
  const char* pci_address;
} OarlockDeviceInfo;

typedef struct OarlockBackendStatus {
  size_t struct_size;
  const char *name, *library, *problem;
  int64_t device_count;
} OarlockBackendStatus;

typedef struct OarlockMemoryInfo {
  size_t struct_size;
  uint64_t total_bytes, available_bytes, driver_total_bytes, driver_free_bytes, reserved_bytes;
  uint64_t max_allocation_bytes, granularity_bytes;
  uint64_t page_bytes;
} OarlockMemoryInfo;

OARLOCK_API OarlockStatus oarlock_backend_count(size_t* count);
OARLOCK_API OarlockStatus oarlock_backend_status(size_t index, OarlockBackendStatus* status);
OARLOCK_API OarlockStatus oarlock_devices(OarlockDevice** items, size_t capacity, size_t* count);
OARLOCK_API OarlockStatus oarlock_devices_of(const char* backend, OarlockDevice** items,
                                             size_t capacity, size_t* count);
OARLOCK_API OarlockStatus oarlock_selected_devices(OarlockDevice** items, size_t capacity,
                                                   size_t* count);
OARLOCK_API OarlockStatus oarlock_default_device(OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_device_find(const char* id, OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_load_plugin(const char* path);
OARLOCK_API OarlockStatus oarlock_shutdown(void);
/* OARLOCK_ERROR_TIMEOUT if it gave up. */
OARLOCK_API OarlockStatus oarlock_prepare_exit(int32_t success);

OARLOCK_API OarlockStatus oarlock_device_info(OarlockDevice* device, OarlockDeviceInfo* info);
OARLOCK_API OarlockStatus oarlock_device_supports(OarlockDevice* device, OarlockFeature feature,
                                                  OarlockSupport* support);
/* The names last for ever. */
OARLOCK_API OarlockStatus oarlock_device_libraries(OarlockDevice* device, const char** items,
                                                   size_t capacity, size_t* count);
OARLOCK_API OarlockStatus oarlock_device_library_version(OarlockDevice* device, const char* library,
                                                         OarlockVersion* version);
OARLOCK_API OarlockStatus oarlock_device_can_access(OarlockDevice* device, OarlockDevice* peer,
                                                    int32_t* can);
OARLOCK_API OarlockStatus oarlock_device_memory(OarlockDevice* device, OarlockMemoryInfo* info);
OARLOCK_API OarlockStatus oarlock_device_set_memory_limit(OarlockDevice* device, uint64_t bytes);
OARLOCK_API OarlockStatus oarlock_device_set_memory_reserve(OarlockDevice* device, uint64_t bytes);
OARLOCK_API OarlockStatus oarlock_device_pool(OarlockDevice* device, OarlockMemoryKind kind,
                                              OarlockPool** pool);
OARLOCK_API OarlockStatus oarlock_device_set_pool(OarlockDevice* device, OarlockPool* pool);
/* Destroy each handle that it gives. */
OARLOCK_API OarlockStatus oarlock_device_pools(OarlockDevice* device, OarlockPool** items,
                                               size_t capacity, size_t* count);
OARLOCK_API OarlockStatus oarlock_device_native_context(OarlockDevice* device, void** context);
OARLOCK_API OarlockStatus oarlock_device_synchronize(OarlockDevice* device, int64_t timeout);
OARLOCK_API OarlockStatus oarlock_device_reset(OarlockDevice* device);

OARLOCK_API OarlockStatus oarlock_current_device(OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_set_current_device(OarlockDevice* device);
/* Destroy a guard on the thread that made it, innermost first. */
OARLOCK_API OarlockStatus oarlock_device_guard(OarlockDevice* device, OarlockGuard** guard);
OARLOCK_API void oarlock_guard_destroy(OarlockGuard* guard);

/* ---- Buffers and views ---- */

/* Passed and copied by value. Read `size`; change nothing. */
typedef struct OarlockView {
  uint64_t opaque[3];
  uint64_t size;
} OarlockView;

typedef struct OarlockAccess {
  OarlockView view;
  int32_t write;
  int32_t line;     /* for race reports */
  const char* file; /* null, or text that lasts for ever */
} OarlockAccess;

#define OARLOCK_READS(view) \
  { (view), 0, __LINE__, __FILE__ }
#define OARLOCK_WRITES(view) \
  { (view), 1, __LINE__, __FILE__ }

typedef struct OarlockStrided {
  size_t count, bytes, pitch;
} OarlockStrided;

/* An access to a part of its view. Set at most one of the two; with neither, it is to all of it.
 * The function that takes it copies what it needs. */
typedef struct OarlockPartAccess {
  OarlockAccess access;
  OarlockBlocks* blocks;
  const OarlockStrided* strided;
} OarlockPartAccess;

/* `indices` may be null if `count` is 0. */
OARLOCK_API OarlockStatus oarlock_blocks_create(size_t bytes, const int32_t* indices, size_t count,
                                                size_t pitch, OarlockBlocks** blocks);
OARLOCK_API void oarlock_blocks_destroy(OarlockBlocks* blocks);

typedef struct OarlockAdoptOptions {
  size_t struct_size;
  OarlockMemoryKind kind;
  int32_t read_only;
  OarlockRelease release; /* unlike others, not called if the adoption fails */
  void* release_data;
  const char* label;
  int64_t pin;
} OarlockAdoptOptions;

OARLOCK_API OarlockStatus oarlock_buffer_adopt(OarlockStream* stream, void* data, size_t bytes,
                                               const OarlockAdoptOptions* options,
                                               OarlockBuffer** buffer);
OARLOCK_API void oarlock_buffer_destroy(OarlockBuffer* buffer);
/* Null gives a view that every function refuses. */
OARLOCK_API OarlockView oarlock_buffer_view(const OarlockBuffer* buffer);

OARLOCK_API OarlockStatus oarlock_view_slice(OarlockView view, size_t offset, size_t bytes,
                                             OarlockView* slice);
OARLOCK_API OarlockStatus oarlock_view_device(OarlockView view, OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_view_kind(OarlockView view, OarlockMemoryKind* kind);
OARLOCK_API OarlockStatus oarlock_view_data(OarlockView view, void** address);
OARLOCK_API OarlockStatus oarlock_view_host(OarlockView view, int32_t write, void** address);
OARLOCK_API OarlockStatus oarlock_view_native(OarlockView view, void** memory, size_t* offset);

/* For lending a buffer to code that declares nothing: see lending.hpp. */
OARLOCK_API OarlockStatus oarlock_synchronize_uses(OarlockView view, int64_t timeout);
OARLOCK_API OarlockStatus oarlock_hand_over(OarlockView view, OarlockStream* producer,
                                            OarlockStream* consumer);
OARLOCK_API OarlockStatus oarlock_record_use(OarlockView view, OarlockStream* stream);

/* ---- Pools ---- */

typedef struct OarlockPoolOptions {
  size_t struct_size;
  const char* name;
  OarlockMemoryKind kind;
  int32_t no_virtual_memory;
  uint64_t limit_bytes; /* 0 for none */
  uint64_t initial_bytes, growth_bytes;
  uint64_t guaranteed_bytes;
} OarlockPoolOptions;

typedef struct OarlockAllocateOptions {
  size_t struct_size;
  size_t alignment;
  const char* label;
  int32_t no_wait, shareable;
} OarlockAllocateOptions;

typedef struct OarlockPoolStats {
  size_t struct_size;
  uint64_t in_use_bytes, peak_in_use_bytes, reserved_bytes, peak_reserved_bytes;
  uint64_t largest_free_bytes, allocations, driver_allocations;
  uint64_t pending_bytes, refusals, driver_pieces;
} OarlockPoolStats;

OARLOCK_API OarlockStatus oarlock_pool_create(OarlockDevice* device,
                                              const OarlockPoolOptions* options,
                                              OarlockPool** pool);
OARLOCK_API OarlockStatus oarlock_pool_share(OarlockPool* pool, OarlockPool** same);
OARLOCK_API OarlockStatus oarlock_pool_identity(OarlockPool* pool, size_t* identity);
OARLOCK_API void oarlock_pool_destroy(OarlockPool* pool);
OARLOCK_API OarlockStatus oarlock_pool_device(OarlockPool* pool, OarlockDevice** device);
/* The name lasts as long as the handle. */
OARLOCK_API OarlockStatus oarlock_pool_options(OarlockPool* pool, OarlockPoolOptions* options);
OARLOCK_API OarlockStatus oarlock_pool_allocate(OarlockPool* pool, OarlockStream* stream,
                                                size_t bytes, const OarlockAllocateOptions* options,
                                                OarlockBuffer** buffer);
/* Succeeds with a null buffer in place of OARLOCK_ERROR_OUT_OF_MEMORY. */
OARLOCK_API OarlockStatus oarlock_pool_try_allocate(OarlockPool* pool, OarlockStream* stream,
                                                    size_t bytes,
                                                    const OarlockAllocateOptions* options,
                                                    OarlockBuffer** buffer);
OARLOCK_API OarlockStatus oarlock_pool_allocate_raw(OarlockPool* pool, OarlockStream* stream,
                                                    size_t bytes,
                                                    const OarlockAllocateOptions* options,
                                                    void** address);
/* In these two, a null address is what zero bytes gave, and does nothing. */
OARLOCK_API OarlockStatus oarlock_pool_record_stream(OarlockPool* pool, void* address,
                                                     OarlockStream* stream);
OARLOCK_API OarlockStatus oarlock_pool_free_raw(OarlockPool* pool, void* address);
OARLOCK_API OarlockStatus oarlock_pool_stats(OarlockPool* pool, OarlockPoolStats* stats);
OARLOCK_API OarlockStatus oarlock_pool_reset_peaks(OarlockPool* pool);
OARLOCK_API OarlockStatus oarlock_pool_trim(OarlockPool* pool, uint64_t keep_bytes);
/* Sets `found` to 0 unless the range lies inside memory from oarlock_pool_allocate_raw. */
OARLOCK_API OarlockStatus oarlock_pool_find_raw(OarlockPool* pool, const void* address,
                                                size_t bytes, OarlockView* view, int32_t* found);

/* A pool's live buffers at one moment, largest label first. */
typedef struct OarlockUsage OarlockUsage;
typedef struct OarlockLabelUsage {
  size_t struct_size;
  const char* label; /* lasts as long as its OarlockUsage */
  uint64_t bytes, buffers;
} OarlockLabelUsage;

OARLOCK_API OarlockStatus oarlock_pool_usage(OarlockPool* pool, OarlockUsage** usage);
OARLOCK_API OarlockStatus oarlock_usage_count(OarlockUsage* usage, size_t* count);
OARLOCK_API OarlockStatus oarlock_usage_at(OarlockUsage* usage, size_t index,
                                           OarlockLabelUsage* label);
OARLOCK_API void oarlock_usage_destroy(OarlockUsage* usage);

/* ---- Reservations ---- */

typedef struct OarlockReserveOptions {
  size_t struct_size;
  const char* label;
  size_t page_bytes;
} OarlockReserveOptions;

OARLOCK_API OarlockStatus oarlock_pool_reserve(OarlockPool* pool, OarlockStream* stream,
                                               size_t bytes, const OarlockReserveOptions* options,
                                               OarlockBuffer** buffer);
OARLOCK_API OarlockStatus oarlock_stream_commit(OarlockStream* stream, OarlockView range);
OARLOCK_API OarlockStatus oarlock_stream_try_commit(OarlockStream* stream, OarlockView range,
                                                    int32_t* committed);
OARLOCK_API OarlockStatus oarlock_stream_decommit(OarlockStream* stream, OarlockView range);
OARLOCK_API OarlockStatus oarlock_view_committed_bytes(OarlockView view, size_t* bytes);

/* ---- Streams, tasks and events ---- */

typedef struct OarlockStreamOptions {
  size_t struct_size;
  const char* name;
  OarlockThreadPool* threads;
  int64_t priority; /* an OarlockPriority */
} OarlockStreamOptions;

typedef struct OarlockEventOptions {
  size_t struct_size;
  int64_t timing;
} OarlockEventOptions;

typedef struct OarlockRows {
  size_t count, bytes, destination_pitch, source_pitch;
} OarlockRows;

typedef struct OarlockPiece {
  size_t destination, source, bytes;
} OarlockPiece;

/* A status other than OARLOCK_OK fails the stream with that code, and with the thread's last error
 * as the message. A callback must not unwind or jump out. */
typedef OarlockStatus (*OarlockTaskFunction)(OarlockTask* task, void* data);
typedef OarlockStatus (*OarlockCallFunction)(void* data);
/* `message` is empty unless the event failed, and lasts until the callback returns. */
typedef void (*OarlockEventFunction)(OarlockStatus status, const char* message, void* data);

OARLOCK_API OarlockStatus oarlock_stream_create(OarlockDevice* device,
                                                const OarlockStreamOptions* options,
                                                OarlockStream** stream);
/* A null `native` is the vendor's default stream. `release` is not called if the adoption fails. */
OARLOCK_API OarlockStatus oarlock_stream_adopt(OarlockDevice* device, void* native,
                                               const OarlockStreamOptions* options,
                                               OarlockRelease release, void* data,
                                               OarlockStream** stream);
OARLOCK_API OarlockStatus oarlock_stream_share(OarlockStream* stream, OarlockStream** same);
OARLOCK_API OarlockStatus oarlock_stream_identity(OarlockStream* stream, size_t* identity);
OARLOCK_API void oarlock_stream_destroy(OarlockStream* stream);
OARLOCK_API OarlockStatus oarlock_stream_device(OarlockStream* stream, OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_stream_id(OarlockStream* stream, uint64_t* id);
/* The name lasts as long as the handle. `threads` is null or a new handle. */
OARLOCK_API OarlockStatus oarlock_stream_options(OarlockStream* stream,
                                                 OarlockStreamOptions* options);
OARLOCK_API OarlockStatus oarlock_stream_native(OarlockStream* stream, void** native);
/* A null `handle` takes the loan back. */
OARLOCK_API OarlockStatus oarlock_stream_set_handle(OarlockStream* stream, const char* library,
                                                    void* handle);
OARLOCK_API OarlockStatus oarlock_stream_allocate(OarlockStream* stream, size_t bytes,
                                                  const OarlockAllocateOptions* options,
                                                  OarlockBuffer** buffer);
OARLOCK_API OarlockStatus oarlock_stream_allocate_host(OarlockStream* stream, size_t bytes,
                                                       const OarlockAllocateOptions* options,
                                                       OarlockBuffer** buffer);
OARLOCK_API OarlockStatus oarlock_stream_copy(OarlockStream* stream, OarlockView destination,
                                              OarlockView source);
OARLOCK_API OarlockStatus oarlock_stream_copy_rows(OarlockStream* stream, OarlockView destination,
                                                   OarlockView source, OarlockRows rows);
OARLOCK_API OarlockStatus oarlock_stream_zero(OarlockStream* stream, OarlockView destination);
OARLOCK_API OarlockStatus oarlock_stream_fill(OarlockStream* stream, OarlockView destination,
                                              const void* pattern, size_t pattern_bytes);
/* Here and below, an array or range may be null if it is empty, and a label may be null. */
OARLOCK_API OarlockStatus oarlock_stream_upload(OarlockStream* stream, OarlockView destination,
                                                const void* source, size_t bytes);
OARLOCK_API OarlockStatus oarlock_stream_download(OarlockStream* stream, void* destination,
                                                  size_t bytes, OarlockView source);
OARLOCK_API OarlockStatus oarlock_stream_submit(OarlockStream* stream,
                                                const OarlockAccess* accesses, size_t access_count,
                                                OarlockTaskFunction work, void* data,
                                                OarlockRelease release, const char* label);
OARLOCK_API OarlockStatus oarlock_stream_call(OarlockStream* stream, const OarlockAccess* accesses,
                                              size_t access_count, OarlockCallFunction callback,
                                              void* data, OarlockRelease release,
                                              const char* label);
OARLOCK_API OarlockStatus oarlock_stream_copy_pieces(OarlockStream* stream, OarlockView destination,
                                                     OarlockView source, const OarlockPiece* pieces,
                                                     size_t count);
OARLOCK_API OarlockStatus oarlock_stream_submit_parts(OarlockStream* stream,
                                                      const OarlockPartAccess* accesses,
                                                      size_t access_count, OarlockTaskFunction work,
                                                      void* data, OarlockRelease release,
                                                      const char* label);
OARLOCK_API OarlockStatus oarlock_stream_run(OarlockStream* stream,
                                             const OarlockPartAccess* accesses, size_t access_count,
                                             OarlockTaskFunction work, void* data,
                                             OarlockRelease release, const char* label);
OARLOCK_API OarlockStatus oarlock_stream_call_parts(OarlockStream* stream,
                                                    const OarlockPartAccess* accesses,
                                                    size_t access_count,
                                                    OarlockCallFunction callback, void* data,
                                                    OarlockRelease release, const char* label);
OARLOCK_API OarlockStatus oarlock_stream_record(OarlockStream* stream,
                                                const OarlockEventOptions* options,
                                                OarlockEvent** event);
OARLOCK_API OarlockStatus oarlock_stream_wait_event(OarlockStream* stream, OarlockEvent* event);
OARLOCK_API OarlockStatus oarlock_stream_wait_stream(OarlockStream* stream, OarlockStream* other);
OARLOCK_API OarlockStatus oarlock_stream_done(OarlockStream* stream, int32_t* done);
OARLOCK_API OarlockStatus oarlock_stream_synchronize(OarlockStream* stream, int64_t timeout);
OARLOCK_API OarlockStatus oarlock_stream_clear_error(OarlockStream* stream);

OARLOCK_API OarlockStatus oarlock_task_device(OarlockTask* task, OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_task_native_stream(OarlockTask* task, void** native);
OARLOCK_API OarlockStatus oarlock_task_handle(OarlockTask* task, const char* library,
                                              void** handle);
OARLOCK_API OarlockStatus oarlock_task_data(OarlockTask* task, OarlockView view, void** address);
OARLOCK_API OarlockStatus oarlock_task_native(OarlockTask* task, OarlockView view, void** memory,
                                              size_t* offset);
OARLOCK_API OarlockStatus oarlock_task_workspace(OarlockTask* task, size_t bytes,
                                                 OarlockView* view);
OARLOCK_API OarlockStatus oarlock_task_threads(OarlockTask* task, OarlockThreadPool** threads);

/* One that is complete. */
OARLOCK_API OarlockStatus oarlock_event_create(OarlockEvent** event);
OARLOCK_API OarlockStatus oarlock_event_share(OarlockEvent* event, OarlockEvent** same);
OARLOCK_API OarlockStatus oarlock_event_identity(OarlockEvent* event, size_t* identity);
OARLOCK_API void oarlock_event_destroy(OarlockEvent* event);
OARLOCK_API OarlockStatus oarlock_event_done(OarlockEvent* event, int32_t* done);
OARLOCK_API OarlockStatus oarlock_event_synchronize(OarlockEvent* event, int64_t timeout);
OARLOCK_API OarlockStatus oarlock_event_then(OarlockEvent* event, OarlockEventFunction callback,
                                             void* data, OarlockRelease release);
OARLOCK_API OarlockStatus oarlock_event_since(OarlockEvent* event, OarlockEvent* start,
                                              int64_t* nanoseconds);

/* ---- Between processes ---- */

/* Buffer::share and Event::share. Here `share` already means another handle. */
OARLOCK_API OarlockStatus oarlock_buffer_ticket(OarlockBuffer* buffer, OarlockTicket** ticket);
OARLOCK_API OarlockStatus oarlock_event_ticket(OarlockEvent* event, OarlockTicket** ticket);
/* The ticket stays the caller's, and may be opened again. */
OARLOCK_API OarlockStatus oarlock_buffer_open(OarlockStream* stream, OarlockTicket* ticket,
                                              OarlockBuffer** buffer);
OARLOCK_API OarlockStatus oarlock_event_open(OarlockTicket* ticket, OarlockEvent** event);

enum { OARLOCK_TICKET_MAX_BYTES = 1024, OARLOCK_TICKET_MAX_DESCRIPTORS = 4 };

OARLOCK_API OarlockStatus oarlock_ticket_create(const void* bytes, size_t size,
                                                const int* descriptors, size_t count,
                                                OarlockTicket** ticket);
OARLOCK_API void oarlock_ticket_destroy(OarlockTicket* ticket);
OARLOCK_API OarlockStatus oarlock_ticket_send(OarlockTicket* ticket, int socket, int64_t timeout);
OARLOCK_API OarlockStatus oarlock_ticket_receive(int socket, int64_t timeout,
                                                 OarlockTicket** ticket);
/* What these two give lasts as long as the ticket. */
OARLOCK_API OarlockStatus oarlock_ticket_bytes(OarlockTicket* ticket, const void** bytes,
                                               size_t* size);
OARLOCK_API OarlockStatus oarlock_ticket_descriptors(OarlockTicket* ticket, const int** descriptors,
                                                     size_t* count);
OARLOCK_API OarlockStatus oarlock_ticket_device(OarlockTicket* ticket, OarlockDevice** device);

/* ---- Programs and gemm ---- */

typedef struct OarlockProgramOptions {
  size_t struct_size;
  const char* const* flags;
  size_t flag_count;
} OarlockProgramOptions;

typedef struct OarlockLaunchShape {
  size_t struct_size;
  uint64_t groups[3], group_size[3]; /* write 1, not 0, for a dimension that is not used */
  uint64_t shared_bytes;
} OarlockLaunchShape;

/* Memory if `access` is set; otherwise `bytes` at `value`, which the launch copies. */
typedef struct OarlockKernelArgument {
  const OarlockAccess* access;
  const void* value;
  size_t bytes;
} OarlockKernelArgument;

typedef struct OarlockPartKernelArgument {
  const OarlockPartAccess* access;
  const void* value;
  size_t bytes;
} OarlockPartKernelArgument;

typedef struct OarlockMatrix {
  size_t struct_size;
  OarlockView data;
  int64_t rows, columns, row_stride;
  OarlockDataType type;
  int32_t transpose;
  int64_t batch; /* 0 means 1 */
  int64_t batch_stride;
} OarlockMatrix;

typedef struct OarlockGemmOptions {
  size_t struct_size;
  int64_t allow_reduced_precision;
  const char* label;
} OarlockGemmOptions;

OARLOCK_API OarlockStatus oarlock_program_compile(OarlockDevice* device, const char* source,
                                                  const OarlockProgramOptions* options,
                                                  OarlockProgram** program);
OARLOCK_API OarlockStatus oarlock_program_load(OarlockDevice* device, const void* binary,
                                               size_t bytes, OarlockProgram** program);
OARLOCK_API OarlockStatus oarlock_program_share(OarlockProgram* program, OarlockProgram** same);
OARLOCK_API OarlockStatus oarlock_program_identity(OarlockProgram* program, size_t* identity);
OARLOCK_API void oarlock_program_destroy(OarlockProgram* program);
OARLOCK_API OarlockStatus oarlock_program_device(OarlockProgram* program, OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_program_binary(OarlockProgram* program, uint8_t* items,
                                                 size_t capacity, size_t* count);
OARLOCK_API OarlockStatus oarlock_program_kernel(OarlockProgram* program, const char* name,
                                                 OarlockKernel** kernel);
OARLOCK_API OarlockStatus oarlock_kernel_share(OarlockKernel* kernel, OarlockKernel** same);
OARLOCK_API OarlockStatus oarlock_kernel_identity(OarlockKernel* kernel, size_t* identity);
OARLOCK_API void oarlock_kernel_destroy(OarlockKernel* kernel);
/* The name lasts for ever. */
OARLOCK_API OarlockStatus oarlock_kernel_name(OarlockKernel* kernel, const char** name);
OARLOCK_API OarlockStatus oarlock_kernel_max_group_size(OarlockKernel* kernel, uint64_t* threads);
OARLOCK_API OarlockStatus oarlock_stream_launch(OarlockStream* stream, OarlockKernel* kernel,
                                                const OarlockLaunchShape* shape,
                                                const OarlockKernelArgument* arguments,
                                                size_t argument_count, const OarlockAccess* also,
                                                size_t also_count);
OARLOCK_API OarlockStatus oarlock_stream_launch_parts(OarlockStream* stream, OarlockKernel* kernel,
                                                      const OarlockLaunchShape* shape,
                                                      const OarlockPartKernelArgument* arguments,
                                                      size_t argument_count,
                                                      const OarlockPartAccess* also,
                                                      size_t also_count);
OARLOCK_API OarlockStatus oarlock_gemm(OarlockStream* stream, const OarlockMatrix* c,
                                       const OarlockMatrix* a, const OarlockMatrix* b, double alpha,
                                       double beta, const OarlockGemmOptions* options);
OARLOCK_API OarlockStatus oarlock_gemm_support(OarlockDevice* device, OarlockDataType c,
                                               OarlockDataType a, OarlockDataType b,
                                               OarlockSupport* support);
/* The text lasts for ever. */
OARLOCK_API OarlockStatus oarlock_gemm_provider(OarlockDevice* device, OarlockDataType c,
                                                OarlockDataType a, OarlockDataType b,
                                                const char** provider);

typedef struct OarlockHostLaunch {
  size_t struct_size;
  uint64_t groups[3], group_size[3], shared_bytes;
  void* const* arguments; /* for memory, its address; for a value, the address of a copy */
  size_t argument_count;
  OarlockThreadPool* threads; /* lent, as is all of this, until the function returns */
} OarlockHostLaunch;

typedef OarlockStatus (*OarlockHostKernelFunction)(const OarlockHostLaunch* launch, void* data);
OARLOCK_API OarlockStatus oarlock_kernel_host(const char* name, OarlockHostKernelFunction body,
                                              void* data, OarlockRelease release,
                                              OarlockKernel** kernel);

/* ---- Graphs ---- */

typedef struct OarlockGraphOptions {
  size_t struct_size;
  const char* name;
  OarlockGraph* share_memory;
  int64_t emulated; /* the opposite of GraphOptions::native, so that zero is the default */
  OarlockPool* pool;
  int64_t free_after_last_use;
} OarlockGraphOptions;

typedef struct OarlockGraphInfo {
  size_t struct_size;
  uint64_t operations, vendor_graphs, memory_bytes;
} OarlockGraphInfo;

OARLOCK_API OarlockStatus oarlock_recording_create(OarlockDevice* device,
                                                   const OarlockGraphOptions* options,
                                                   OarlockRecording** recording);
/* Needed after oarlock_recording_finish too. */
OARLOCK_API void oarlock_recording_destroy(OarlockRecording* recording);
OARLOCK_API OarlockStatus oarlock_recording_stream(OarlockRecording* recording, int32_t index,
                                                   OarlockStream** stream);
OARLOCK_API OarlockStatus oarlock_recording_finish(OarlockRecording* recording,
                                                   OarlockGraph** graph);
OARLOCK_API OarlockStatus oarlock_graph_share(OarlockGraph* graph, OarlockGraph** same);
OARLOCK_API OarlockStatus oarlock_graph_identity(OarlockGraph* graph, size_t* identity);
OARLOCK_API void oarlock_graph_destroy(OarlockGraph* graph);
OARLOCK_API OarlockStatus oarlock_graph_device(OarlockGraph* graph, OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_graph_info(OarlockGraph* graph, OarlockGraphInfo* info);
/* A list of characters, of which the last is a null. */
OARLOCK_API OarlockStatus oarlock_graph_dot(OarlockGraph* graph, char* items, size_t capacity,
                                            size_t* count);
OARLOCK_API OarlockStatus oarlock_stream_replay(OarlockStream* stream, OarlockGraph* graph,
                                                const OarlockAccess* only, size_t only_count);

/* ---- Communicators ---- */

typedef struct OarlockCommunicatorOptions {
  size_t struct_size;
  int64_t timeout; /* 0 for ten minutes */
} OarlockCommunicatorOptions;

OARLOCK_API OarlockStatus oarlock_communicator_world(OarlockDevice* device,
                                                     const OarlockCommunicatorOptions* options,
                                                     OarlockCommunicator** communicator);
/* Writes `count` ranks. */
OARLOCK_API OarlockStatus oarlock_communicator_local(OarlockDevice* const* devices, size_t count,
                                                     const OarlockCommunicatorOptions* options,
                                                     OarlockCommunicator** ranks);
/* Each call makes another id, so give it room for any at once. */
#define OARLOCK_MOST_ID_BYTES 8192
OARLOCK_API OarlockStatus oarlock_communicator_make_id(OarlockDevice* device,
                                                       uint8_t id[OARLOCK_MOST_ID_BYTES],
                                                       size_t* bytes);
OARLOCK_API OarlockStatus oarlock_communicator_join(OarlockDevice* device, const uint8_t* id,
                                                    size_t bytes, int32_t rank, int32_t size,
                                                    const OarlockCommunicatorOptions* options,
                                                    OarlockCommunicator** communicator);
OARLOCK_API OarlockStatus oarlock_communicator_adopt(OarlockDevice* device, void* native,
                                                     OarlockCommunicator** communicator);
OARLOCK_API OarlockStatus oarlock_communicator_share(OarlockCommunicator* communicator,
                                                     OarlockCommunicator** same);
OARLOCK_API OarlockStatus oarlock_communicator_identity(OarlockCommunicator* communicator,
                                                        size_t* identity);
OARLOCK_API void oarlock_communicator_destroy(OarlockCommunicator* communicator);

typedef struct OarlockCommunicatorInfo {
  size_t struct_size;
  OarlockDevice* device;
  const char* engine; /* lasts for ever */
  void* native;
  int32_t rank, size;
} OarlockCommunicatorInfo;

OARLOCK_API OarlockStatus oarlock_communicator_info(OarlockCommunicator* communicator,
                                                    OarlockCommunicatorInfo* info);
OARLOCK_API OarlockStatus oarlock_communicator_all_reduce(OarlockCommunicator* communicator,
                                                          OarlockStream* stream,
                                                          OarlockView destination,
                                                          OarlockView source, OarlockDataType type,
                                                          OarlockReduction reduction);
OARLOCK_API OarlockStatus oarlock_communicator_reduce_scatter(
    OarlockCommunicator* communicator, OarlockStream* stream, OarlockView destination,
    OarlockView source, OarlockDataType type, OarlockReduction reduction);
OARLOCK_API OarlockStatus oarlock_communicator_all_gather(OarlockCommunicator* communicator,
                                                          OarlockStream* stream,
                                                          OarlockView destination,
                                                          OarlockView source);
OARLOCK_API OarlockStatus oarlock_communicator_broadcast(OarlockCommunicator* communicator,
                                                         OarlockStream* stream, OarlockView data,
                                                         int32_t root);
OARLOCK_API OarlockStatus oarlock_communicator_send(OarlockCommunicator* communicator,
                                                    OarlockStream* stream, OarlockView source,
                                                    int32_t peer);
OARLOCK_API OarlockStatus oarlock_communicator_receive(OarlockCommunicator* communicator,
                                                       OarlockStream* stream,
                                                       OarlockView destination, int32_t peer);
OARLOCK_API OarlockStatus oarlock_communicator_exchange(OarlockCommunicator* communicator,
                                                        OarlockStream* stream,
                                                        OarlockView destination, int32_t from,
                                                        OarlockView source, int32_t to);
OARLOCK_API OarlockStatus oarlock_communicator_abort(OarlockCommunicator* communicator);

/* ---- Contexts ---- */

typedef struct OarlockContextOptions {
  size_t struct_size;
  int32_t compute_streams;  /* 0 for one */
  int32_t transfer_streams; /* 0 for two, and negative for none */
  const OarlockStreamOptions* streams;
} OarlockContextOptions;

OARLOCK_API OarlockStatus oarlock_context_create(OarlockDevice* device,
                                                 const OarlockContextOptions* options,
                                                 OarlockContext** context);
OARLOCK_API OarlockStatus oarlock_context_from_streams(OarlockStream* const* compute,
                                                       size_t compute_count,
                                                       OarlockStream* const* transfer,
                                                       size_t transfer_count,
                                                       OarlockContext** context);
OARLOCK_API OarlockStatus oarlock_context_share(OarlockContext* context, OarlockContext** same);
OARLOCK_API OarlockStatus oarlock_context_identity(OarlockContext* context, size_t* identity);
OARLOCK_API void oarlock_context_destroy(OarlockContext* context);
OARLOCK_API OarlockStatus oarlock_context_device(OarlockContext* context, OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_context_stream_counts(OarlockContext* context, int32_t* compute,
                                                        int32_t* transfer);
OARLOCK_API OarlockStatus oarlock_context_compute(OarlockContext* context, int32_t index,
                                                  OarlockStream** stream);
OARLOCK_API OarlockStatus oarlock_context_transfer(OarlockContext* context, int32_t index,
                                                   OarlockStream** stream);
OARLOCK_API OarlockStatus oarlock_context_wait(OarlockContext* context, OarlockEvent* input);
OARLOCK_API OarlockStatus oarlock_context_join(OarlockContext* context, OarlockEvent** event);
OARLOCK_API OarlockStatus oarlock_context_synchronize(OarlockContext* context, int64_t timeout);
/* In these two, a null communicator means none. */
OARLOCK_API OarlockStatus oarlock_context_communicator(OarlockContext* context,
                                                       OarlockCommunicator** communicator);
OARLOCK_API OarlockStatus oarlock_context_set_communicator(OarlockContext* context,
                                                           OarlockCommunicator* communicator);
OARLOCK_API OarlockStatus oarlock_current_context(OarlockDevice* device, OarlockContext** context);
OARLOCK_API OarlockStatus oarlock_set_default_context(OarlockContext* context);
OARLOCK_API OarlockStatus oarlock_context_guard(OarlockContext* context, OarlockGuard** guard);

/* ---- Diagnostics and the simulator ---- */

typedef void (*OarlockLogFunction)(OarlockLogLevel level, const char* message, void* data);

typedef struct OarlockSimOptions {
  size_t struct_size;
  uint64_t memory_bytes;
  uint64_t seed;
  int64_t seeded; /* whether `seed` counts */
  const OarlockFeature* without;
  size_t without_count;
} OarlockSimOptions;

/* The texts last until the thread's next call of oarlock_next_race. An unknown file is null. */
typedef struct OarlockRaceReport {
  size_t struct_size;
  const char *earlier_operation, *operation;
  uint64_t earlier_stream, stream;
  int32_t earlier_write, write;
  const char *earlier_file, *file;
  int32_t earlier_line, line;
  size_t access;
  uint64_t begin, end;
  const char* message;
} OarlockRaceReport;

OARLOCK_API OarlockStatus oarlock_set_race_checking(int32_t on);
OARLOCK_API OarlockStatus oarlock_race_checking(int32_t* on);
OARLOCK_API OarlockStatus oarlock_collect_races(int32_t on);
/* Leaves `report` as it is unless one was `found`. */
OARLOCK_API OarlockStatus oarlock_next_race(OarlockRaceReport* report, int32_t* found);
OARLOCK_API OarlockStatus oarlock_start_trace(const char* path);
OARLOCK_API OarlockStatus oarlock_stop_trace(void);
/* A TraceRange lasts from one to the other. `range` is 0 with tracing off, and ending that, or one
 * that has ended, does nothing. */
OARLOCK_API OarlockStatus oarlock_trace_range_begin(const char* name, uint64_t* range);
OARLOCK_API void oarlock_trace_range_end(uint64_t range);
/* A null handler goes back to standard error. */
OARLOCK_API OarlockStatus oarlock_set_log_handler(OarlockLogLevel level, OarlockLogFunction handler,
                                                  void* data, OarlockRelease release);
OARLOCK_API OarlockStatus oarlock_sim_add_device(const OarlockSimOptions* options,
                                                 OarlockDevice** device);
OARLOCK_API OarlockStatus oarlock_sim_inject_fault(OarlockDevice* device, OarlockStatus code,
                                                   uint64_t after);

/* ---- The CPU. What a struct here points at lasts as long as the handle that it came from. ---- */

typedef int32_t OarlockPowerMode;
enum {
  OARLOCK_POWER_NO_BIND = 0,
  OARLOCK_POWER_HIGH = 1,
  OARLOCK_POWER_LOW = 2,
  OARLOCK_POWER_FULL = 3,
  OARLOCK_POWER_ROTATE_HIGH = 4,
  OARLOCK_POWER_ROTATE_LOW = 5
};

typedef int32_t OarlockScratchSize;
enum {
  OARLOCK_SCRATCH_LAST_LEVEL_CACHE = 0,
  OARLOCK_SCRATCH_L2_CACHE = 1,
  OARLOCK_SCRATCH_ABSOLUTE = 2
};

typedef struct OarlockCaches {
  uint64_t l1d, l1i, l2, l3;
} OarlockCaches;

typedef struct OarlockTopologyInfo {
  size_t struct_size;
  const char *name, *architecture;
  const char *const *features, *const *quirks; /* each list ends with null */
  size_t cpu_count, kind_count, core_count, package_count, numa_node_count;
  double quota; /* 0 for none */
  uint64_t memory_bytes;
} OarlockTopologyInfo;

typedef struct OarlockCpu {
  size_t struct_size;
  int32_t id, core, cluster, package, numa_node, l2_domain, l3_domain; /* -1 when unknown */
  int16_t online, allowed;
  uint64_t max_khz, capacity; /* 0 when unknown */
} OarlockCpu;

typedef struct OarlockCpuKind {
  size_t struct_size;
  const int* cpus;
  size_t cpu_count;
  const char* uarch;
  const char* const* features; /* ends with null */
  uint64_t min_khz, max_khz;   /* 0 when unknown */
  OarlockCaches caches;
} OarlockCpuKind;

/* Made by the library, and destroyed like a handle. */
typedef struct OarlockPlacement {
  size_t struct_size;
  OarlockPowerMode mode;
  int32_t threads;
  const int* cpus;
  size_t cpu_count;
  const char* note;
  OarlockCaches caches;
} OarlockPlacement;

typedef struct OarlockThreadPoolOptions {
  size_t struct_size;
  OarlockPowerMode mode;
  int32_t threads;
  int32_t spin_microseconds; /* negative for no spinning */
  OarlockScratchSize scratch;
  size_t scratch_bytes;
  OarlockTopology* topology;
} OarlockThreadPoolOptions;

/* The first status other than OARLOCK_OK is the loop's. */
typedef OarlockStatus (*OarlockLoopFunction)(size_t begin, size_t end, void* data);

OARLOCK_API const char* oarlock_power_mode_name(OarlockPowerMode mode);
OARLOCK_API OarlockStatus oarlock_parse_power_mode(const char* text, OarlockPowerMode* mode);

OARLOCK_API OarlockStatus oarlock_topology_host(OarlockTopology** topology);
OARLOCK_API OarlockStatus oarlock_topology_read(const char* root, OarlockTopology** topology);
/* A copy in which one kind has another name and other caches, to override what was detected. */
OARLOCK_API OarlockStatus oarlock_topology_with_kind(OarlockTopology* topology, size_t index,
                                                     const char* uarch, OarlockCaches caches,
                                                     OarlockTopology** changed);
OARLOCK_API void oarlock_topology_destroy(OarlockTopology* topology);
OARLOCK_API OarlockStatus oarlock_topology_info(OarlockTopology* topology,
                                                OarlockTopologyInfo* info);
OARLOCK_API OarlockStatus oarlock_topology_cpu(OarlockTopology* topology, size_t index,
                                               OarlockCpu* cpu);
OARLOCK_API OarlockStatus oarlock_topology_kind(OarlockTopology* topology, size_t index,
                                                OarlockCpuKind* kind);
OARLOCK_API OarlockStatus oarlock_topology_has(OarlockTopology* topology, const char* feature,
                                               int32_t* has);
OARLOCK_API OarlockStatus oarlock_place(OarlockTopology* topology, OarlockPowerMode mode,
                                        int32_t threads, int32_t turn,
                                        OarlockPlacement** placement);
OARLOCK_API void oarlock_placement_destroy(OarlockPlacement* placement);

OARLOCK_API OarlockStatus oarlock_thread_pool_create(const OarlockThreadPoolOptions* options,
                                                     OarlockThreadPool** pool);
OARLOCK_API OarlockStatus oarlock_thread_pool_share(OarlockThreadPool* pool,
                                                    OarlockThreadPool** same);
OARLOCK_API OarlockStatus oarlock_thread_pool_identity(OarlockThreadPool* pool, size_t* identity);
OARLOCK_API void oarlock_thread_pool_destroy(OarlockThreadPool* pool);
OARLOCK_API OarlockStatus oarlock_thread_pool_placement(OarlockThreadPool* pool,
                                                        OarlockPlacement** placement);
OARLOCK_API OarlockStatus oarlock_thread_pool_set_mode(OarlockThreadPool* pool,
                                                       OarlockPowerMode mode, int32_t threads);
OARLOCK_API OarlockStatus oarlock_thread_pool_parallel_for(OarlockThreadPool* pool, size_t count,
                                                           size_t grain, OarlockLoopFunction body,
                                                           void* data);
OARLOCK_API OarlockStatus oarlock_thread_pool_worker_index(OarlockThreadPool* pool, int32_t* index);
OARLOCK_API OarlockStatus oarlock_thread_pool_current_kind(OarlockThreadPool* pool,
                                                           OarlockCpuKind* kind);
OARLOCK_API OarlockStatus oarlock_thread_pool_scratch(OarlockThreadPool* pool, size_t at_least,
                                                      void** memory, size_t* bytes);

#ifdef __cplusplus
}
#endif

#endif
