/* The backend ABI: one table of functions, the same for built-in backends and for plugins.
 *
 * Growth. Every struct starts with its size and only grows at its end, so read or write a field of
 * a struct that you were handed only if `struct_size` covers it. A null entry means "I lack this".
 * The runtime supplies streams, events, fills, and strided, peer and cross-vendor copies for a
 * backend that has only the required entries.
 *
 * Threads. Any entry may be called from any thread, and from several at once, but one thread at a
 * time adds work to a given queue. An entry binds the vendor's context itself and leaves the
 * calling thread's vendor state as it found it. No entry is called once the process is exiting,
 * nor in a forked child unless the backend is OARLOCK_BACKEND_FORK_SAFE.
 *
 * Arguments. The runtime has checked them: no range is empty, out of bounds or overlapping, and
 * nothing is destroyed, freed or unmapped while queued work uses it.
 *
 * Failure. An entry that fails returns host->fail(...), and leaves nothing behind. A fault that
 * outlasts the call is OARLOCK_ERROR_DEVICE_LOST. */
#ifndef OARLOCK_BACKEND_H
#define OARLOCK_BACKEND_H

#include <stddef.h>
#include <stdint.h>

#include <oarlock/constants.h>
#include <oarlock/export.h>

#ifdef __cplusplus
extern "C" {
#endif

/* From an entry that "may decline": nothing was done, and the runtime should take another way. */
enum { OARLOCK_DECLINED = -1 };

typedef struct OarlockHost {
  size_t struct_size;
  /* Keeps a copy of `message` as this thread's failure, and returns `status`. */
  OarlockStatus (*fail)(OarlockStatus status, int64_t vendor_code, const char* message);
  void (*log)(OarlockLogLevel level, const char* message);
} OarlockHost;

enum {
  /* Device memory is ordinary host memory, which the runtime copies and fills itself. */
  OARLOCK_DEVICE_HOST_MEMORY = 1 << 0,
  /* A task does its work itself, on the host, instead of adding it to the queue. */
  OARLOCK_DEVICE_HOST_TASKS = 1 << 1,
  OARLOCK_DEVICE_SIMULATED = 1 << 2,
  /* Work runs only while somebody waits or polls, in an order drawn from `seed`. */
  OARLOCK_DEVICE_SEEDED = 1 << 3
};

/* Devices are listed by falling rank. */
enum {
  OARLOCK_RANK_ACCELERATOR = 200, /* through its vendor's own runtime */
  OARLOCK_RANK_PORTABLE = 100,    /* an accelerator through a portable API */
  OARLOCK_RANK_CPU = 0,
  OARLOCK_RANK_CPU_AGAIN = -100, /* the CPU through another API */
  OARLOCK_RANK_SIMULATOR = -200
};

/* Arrives zeroed, with unknown versions and node. Leave alone what the vendor does not report. */
typedef struct OarlockBackendDeviceInfo {
  size_t struct_size;
  char name[256], vendor[64], architecture[64], uuid[64];
  uint64_t memory_bytes;
  int32_t compute_units;
  OarlockVersion compute_capability, driver_version, runtime_version;
  int32_t rank;
  uint32_t flags;
  uint64_t seed;
  int32_t warp_size;
  int32_t numa_node; /* while this is -1, the runtime looks it up by `pci_address` */
  uint64_t shared_bytes_per_group;
  char pci_address[32]; /* domain:bus:device.function, in hexadecimal */
} OarlockBackendDeviceInfo;

/* Arrives zeroed. Zero means unknown, or no limit. */
typedef struct OarlockBackendMemoryInfo {
  size_t struct_size;
  uint64_t total_bytes;
  uint64_t free_bytes;
  int32_t free_bytes_known; /* otherwise the runtime subtracts what it holds from the total */
  uint64_t max_allocation_bytes;
  uint64_t granularity_bytes;  /* what `allocate` rounds up to */
  uint64_t page_bytes;         /* of virtual memory */
  uint64_t alignment_bytes;    /* of each buffer inside an allocation; a power of two */
  uint64_t padding_bytes;      /* that kernels may touch beyond the end of each buffer */
  uint64_t min_segment_bytes;  /* the least that a pool should ask `allocate` for, given room */
  uint64_t max_transfer_bytes; /* of one copy or fill; the runtime splits longer ones */
} OarlockBackendMemoryInfo;

typedef struct OarlockAllocation {
  size_t struct_size;
  void* handle;  /* the backend's own; not null */
  void* address; /* where it starts; null where device memory has no pointers */
  void* native;  /* what View::native_memory gives: a cl_mem, a descriptor's address */
} OarlockAllocation;

/* The start of a range of memory. */
typedef struct OarlockMemory {
  size_t struct_size;
  void* device;     /* the owner, one of this backend's; null for host memory that it did not pin */
  void* allocation; /* an OarlockAllocation's handle; null when `device` is */
  uint64_t offset;  /* into the allocation */
  void* host;       /* the range's own address if it is host memory, else null */
} OarlockMemory;

/* One operation's view of its stream. Valid until the entry that received it returns. */
typedef struct OarlockWork OarlockWork;
struct OarlockWork {
  size_t struct_size;
  /* Where to add the work. Null asks for it to be done before the entry returns; all earlier work
   * of the stream has then ended. */
  void* queue;
  /* Scratch memory on the device, from its pool, that lasts until this operation's work ends.
   * These two report their own failure: pass it on. */
  OarlockStatus (*workspace)(const OarlockWork* work, uint64_t bytes, OarlockMemory* memory);
  /* The stream's handle for a library, made and prepared through the entries below. */
  OarlockStatus (*handle)(const OarlockWork* work, const char* library, void** handle);
  /* Runs body(data, i) for each i below `count` on the stream's `threads` threads. */
  void (*parallel_for)(const OarlockWork* work, size_t count, void (*body)(void*, size_t),
                       void* data);
  int32_t (*threads)(const OarlockWork* work);
};

/* `rows` rows of `row_bytes` each. A plain copy has one row. At least one side is device memory. */
typedef struct OarlockCopy {
  size_t struct_size;
  const OarlockMemory *destination, *source;
  uint64_t row_bytes, rows, destination_pitch, source_pitch;
} OarlockCopy;

typedef struct OarlockBackendPiece {
  uint64_t destination, source, bytes; /* two offsets, and a size */
} OarlockBackendPiece;

/* Two or more plain copies, in no order. None writes what any reads, or what another writes. They
 * rise by destination, and at least one side is device memory. */
typedef struct OarlockCopyPieces {
  size_t struct_size;
  const OarlockMemory *destination, *source;
  uint64_t destination_bytes, source_bytes; /* from each start to the end of its last piece */
  const OarlockBackendPiece* pieces;
  size_t count;
} OarlockCopyPieces;

typedef struct OarlockBackendMatrix { /* row-major, as stored */
  size_t struct_size;
  const OarlockMemory* memory;
  OarlockDataType type;
  int32_t transpose;
  int64_t row_stride; /* in elements; never 0 */
} OarlockBackendMatrix;

/* c (m by n) = alpha * op(a) (m by k) * op(b) (k by n) + beta * c. The sizes are positive, c is not
 * transposed, alpha is not 0, and c must not be read when beta is 0. a and b have one type, unless
 * `describe_gemm` has accepted the two. */
typedef struct OarlockBackendGemm {
  size_t struct_size;
  const OarlockBackendMatrix *c, *a, *b;
  int64_t m, n, k;
  double alpha, beta;
  int32_t allow_reduced_precision;
} OarlockBackendGemm;

/* Two or more products of one shape. The matrices of product i start i strides after the first's.
 * A stride of 0, for a or b, means one matrix for all. No two matrices of c share an element, but
 * they may interleave, and those of a or b may overlap. */
typedef struct OarlockBackendGemmBatch {
  size_t struct_size;
  const OarlockBackendGemm* first;
  int64_t count;
  int64_t c_stride, a_stride, b_stride; /* in elements */
} OarlockBackendGemmBatch;

/* Arrives zeroed. */
typedef struct OarlockBackendGemmInfo {
  size_t struct_size;
  const char* provider; /* what multiplies, for people: "cuBLAS". Lasts for ever */
  int32_t emulated;     /* the inputs are widened to another type first */
} OarlockBackendGemmInfo;

typedef struct OarlockBackendArgument {
  size_t struct_size;
  const OarlockMemory* memory; /* null for a plain value */
  const void* value;
  uint64_t bytes; /* of the value or of the range; a range may be empty */
  int32_t write;
} OarlockBackendArgument;

typedef struct OarlockBackendLaunch {
  size_t struct_size;
  void* kernel;
  uint64_t groups[3], group_size[3], shared_bytes;
  const OarlockBackendArgument* const* arguments;
  size_t argument_count;
} OarlockBackendLaunch;

typedef int32_t OarlockCollectiveKind;
enum {
  OARLOCK_ALL_REDUCE = 0,
  OARLOCK_REDUCE_SCATTER = 1,
  OARLOCK_ALL_GATHER = 2,
  OARLOCK_BROADCAST = 3, /* its two sides are the same */
  OARLOCK_SEND = 4,
  OARLOCK_RECEIVE = 5,
  OARLOCK_EXCHANGE = 6 /* a send and a receive that do not wait for each other; never in place */
};

typedef struct OarlockBackendCollective {
  size_t struct_size;
  void* communicator;
  OarlockCollectiveKind kind;
  OarlockDataType type; /* OARLOCK_U8 unless it reduces */
  OarlockReduction reduction;
  int32_t root, from, to;
  /* The device's own memory, or null for a side that the kind lacks. They may overlap, in place. */
  const OarlockMemory *destination, *source;
  uint64_t destination_count, source_count; /* in elements */
} OarlockBackendCollective;

/* What a capture may be given. */
typedef int32_t OarlockWorkKind;
enum {
  OARLOCK_WORK_COPY = 0,
  OARLOCK_WORK_FILL = 1,
  OARLOCK_WORK_GEMM = 2,
  OARLOCK_WORK_LAUNCH = 3,
  OARLOCK_WORK_TASK = 4 /* the program's own calls of the vendor, on `native_queue` */
};

enum {
  /* Devices can be opened afresh in a forked child. */
  OARLOCK_BACKEND_FORK_SAFE = 1 << 0,
  /* With a communicator that this backend made, no entry waits for other ranks: it returns, and
   * `poll_communicator` says busy until the call has taken effect. */
  OARLOCK_BACKEND_COLLECTIVES_NEVER_BLOCK = 1 << 1,
  /* The collectives library touches the memory of ranks in its process, so enable_peer for them. */
  OARLOCK_BACKEND_COLLECTIVES_USE_PEERS = 1 << 2,
  /* An event may complete without a word of the work that failed before it, and `synchronize_queue`
   * may report that only once. The runtime then takes every outcome from `synchronize_queue`, which
   * one thread at a time calls, and which must not block on a queue whose work has all ended. */
  OARLOCK_BACKEND_EVENTS_HIDE_FAULTS = 1 << 3
};

typedef struct OarlockBackend {
  size_t struct_size;
  const char* name;               /* lower-case letters, digits and underscores */
  const char* const* aliases;     /* null, or a list that ends with null */
  const char* selection_variable; /* another launcher's list of selected indices, or null */
  uint32_t flags;

  /* ---- Discovery. None of these opens a device. ---- */

  /* Called once, before any other entry: loads the vendor's library, and points `library` at its
   * path as soon as that is known. A failure's message becomes BackendStatus::problem, except that
   * OARLOCK_ERROR_INVALID_ARGUMENT, for a malformed setting, is thrown to the user. So is
   * OARLOCK_ERROR_OUT_OF_MEMORY with the message "the host is out of memory". After either status,
   * it may be called again. */
  OarlockStatus (*start)(const char** library);
  /* Required. The count may grow between calls. `named` is 0 while every backend is being listed,
   * and 1 when the user asked for this one. A failure means no devices, and says why. */
  OarlockStatus (*count_devices)(int32_t named, int32_t* count);
  /* Required. */
  OarlockStatus (*describe_device)(int32_t index, OarlockBackendDeviceInfo* info);
  /* OARLOCK_OK if the vendor has the feature. Otherwise OARLOCK_DECLINED, or a failure whose
   * message says what to install. Asked once a feature, and only if its entries are there. */
  OarlockStatus (*has_feature)(int32_t index, OarlockFeature feature);
  /* May decline: the library is unknown or absent. */
  OarlockStatus (*library_version)(int32_t index, const char* library, OarlockVersion* version);
  /* OARLOCK_OK if work on one device can use the other's memory; else declines. */
  OarlockStatus (*can_access_peer)(int32_t index, int32_t peer_index);

  /* ---- Devices ---- */

  /* Required. `device` is the backend's own, not null, and names the device in later calls. */
  OarlockStatus (*open_device)(int32_t index, void** device);
  /* Everything made on the device has been destroyed. It may be opened again. */
  void (*close_device)(void* device);
  void* (*native_context)(void* device);
  /* Makes the device current in the vendor's runtime; `leave` restores what `enter` found, without
   * opening any other device. */
  OarlockStatus (*enter_device)(void* device, uintptr_t* previous);
  void (*leave_device)(void* device, uintptr_t previous);
  /* Lets work on `device` use all present and future memory of `peer`, until either is closed. */
  OarlockStatus (*enable_peer)(void* device, void* peer);

  /* ---- Memory ---- */

  OarlockStatus (*query_memory)(void* device, OarlockBackendMemoryInfo* info);
  /* The next four are required. `write` and `read` take any host memory, belong to no queue, and
   * return once the bytes have arrived. */
  OarlockStatus (*allocate)(void* device, uint64_t bytes, OarlockAllocation* allocation);
  void (*deallocate)(void* device, void* allocation, uint64_t bytes);
  OarlockStatus (*write)(void* device, void* allocation, uint64_t offset, const void* source,
                         uint64_t bytes);
  OarlockStatus (*read)(void* device, void* allocation, uint64_t offset, void* destination,
                        uint64_t bytes);
  /* Pinned host memory. May decline. */
  OarlockStatus (*allocate_host)(void* device, uint64_t bytes, OarlockAllocation* allocation);
  void (*deallocate_host)(void* device, void* allocation, uint64_t bytes);
  /* Wraps what the user passed to Buffer::adopt; `forget` drops the wrapper alone. */
  OarlockStatus (*adopt_memory)(void* device, void* data, uint64_t bytes,
                                OarlockAllocation* allocation);
  void (*forget_memory)(void* device, void* allocation);
  /* Virtual memory, in multiples of page_bytes. `reserve` may decline. `map` backs a range, all or
   * nothing, with pieces of `piece_bytes`, which divides `bytes`; `unmap` takes adjacent whole
   * pieces, and is called again if it fails. A reservation has nothing mapped when it is given
   * back. See also `move`. */
  OarlockStatus (*reserve)(void* device, uint64_t bytes, OarlockAllocation* allocation);
  void (*unreserve)(void* device, void* allocation, uint64_t bytes);
  OarlockStatus (*map)(void* device, void* allocation, uint64_t offset, uint64_t bytes,
                       uint64_t piece_bytes);
  OarlockStatus (*unmap)(void* device, void* allocation, uint64_t offset, uint64_t bytes);
  /* What Task::data gives, where that is not the allocation's address plus the offset. In a
   * reservation, not all of the range need be mapped. */
  OarlockStatus (*task_address)(void* device, void* allocation, uint64_t offset, uint64_t bytes,
                                void** address);

  /* ---- Queues and events. No queue is ever made to wait for the host. ---- */

  /* `queue` is the backend's own, and not null. */
  OarlockStatus (*create_queue)(void* device, OarlockPriority priority, void** queue);
  /* Wraps the vendor's stream; null is its default one. `destroy_queue` drops the wrapper alone. */
  OarlockStatus (*adopt_queue)(void* device, void* native, void** queue);
  void (*destroy_queue)(void* device, void* queue);
  void* (*native_queue)(void* device, void* queue);
  /* A failure of this or of `synchronize_event` means that the work has ended, badly. */
  OarlockStatus (*synchronize_queue)(void* device, void* queue);
  /* Whether an adopted queue's owner is capturing it into a graph. */
  OarlockStatus (*is_capturing)(void* device, void* queue, int32_t* capturing);
  /* May decline; the host then waits for the queue in place of an event. */
  OarlockStatus (*create_event)(void* device, int32_t timing, void** event);
  void (*destroy_event)(void* device, void* event);
  /* An event is recorded again, on any queue of its device, only once it has completed, and so has
   * every wait for it on that device. */
  OarlockStatus (*record_event)(void* device, void* event, void* queue);
  /* Never blocks. May decline. Polling alone must let the work finish. */
  OarlockStatus (*query_event)(void* device, void* event, int32_t* done);
  OarlockStatus (*synchronize_event)(void* device, void* event);
  /* The event is recorded, and of this backend. May decline; the host then waits instead. */
  OarlockStatus (*wait_event)(void* device, void* queue, void* event_device, void* event);
  /* Both are complete and have timing. */
  OarlockStatus (*elapsed_time)(void* device, void* start, void* end, int64_t* nanoseconds);

  /* ---- Work. What is declined with a queue is offered again without one. ---- */

  /* May decline, and must if a queue is given and the vendor would block or misread the memory.
   * `device` is the stream's. Without a queue it is the owner of one side. */
  OarlockStatus (*copy)(void* device, const OarlockWork* work, const OarlockCopy* copy);
  /* Device memory of `device`; the pattern has 1, 2, 4 or 8 bytes and divides `bytes`, but the
   * offset may be anything. May decline. */
  OarlockStatus (*fill)(void* device, const OarlockWork* work, const OarlockMemory* destination,
                        uint64_t bytes, const void* pattern, uint32_t pattern_bytes);
  /* The two checks run on the caller before anything is enqueued, so that it gets the error. */
  OarlockStatus (*check_gemm)(void* device, const OarlockBackendGemm* gemm);
  OarlockStatus (*gemm)(void* device, const OarlockWork* work, const OarlockBackendGemm* gemm);
  OarlockStatus (*check_launch)(void* device, const OarlockBackendLaunch* launch);
  OarlockStatus (*launch)(void* device, const OarlockWork* work,
                          const OarlockBackendLaunch* launch);

  /* ---- Library handles: one for each stream and library, made on first use. ---- */

  /* `queue` is null where the stream has none. An unknown library is OARLOCK_ERROR_NOT_FOUND. */
  OarlockStatus (*create_handle)(void* device, void* queue, const char* library, void** handle);
  void (*destroy_handle)(void* device, const char* library, void* handle);
  /* Called before each operation's first use of a handle: gives it its workspace and, if it was
   * `lent` through Stream::set_handle, the queue. */
  OarlockStatus (*prepare_handle)(void* device, const OarlockWork* work, void* queue,
                                  const char* library, void* handle, int32_t lent);

  /* ---- Programs ---- */

  /* `source` ends with a null. A failure's message carries the compiler's log. */
  OarlockStatus (*compile_program)(void* device, const char* source, const char* const* flags,
                                   size_t flag_count, void** program);
  OarlockStatus (*load_program)(void* device, const void* binary, size_t bytes, void** program);
  void (*destroy_program)(void* device, void* program);
  /* The bytes and the kernel belong to the program, and last as long as it does. */
  OarlockStatus (*program_binary)(void* device, void* program, const void** binary, size_t* bytes);
  OarlockStatus (*find_kernel)(void* device, void* program, const char* name, void** kernel);

  /* ---- Collectives, through the vendor's library. Without them data goes through the host. A
   * communicator is the vendor's own handle, and one thread at a time uses it. Making one, and
   * `collective`, may wait for other ranks. ---- */

  const char* collectives_library; /* its lower-case name */
  /* Sets `bytes`, and fills in `id` unless that is null. */
  OarlockStatus (*make_communicator_id)(void* device, void* id, size_t* bytes);
  OarlockStatus (*create_communicator)(void* device, const void* id, int32_t rank, int32_t size,
                                       void** communicator);
  /* For a vendor that wants all ranks of one process made by one call. `device` is the first. */
  OarlockStatus (*create_local_communicators)(void* device, void* const* devices, int32_t count,
                                              void** communicators);
  /* For one that the user made. */
  OarlockStatus (*describe_communicator)(void* device, void* communicator, int32_t* rank,
                                         int32_t* size);
  /* Never blocks. Fails if the library has noticed a fault, such as a dead peer. May decline. */
  OarlockStatus (*poll_communicator)(void* device, void* communicator, int32_t* busy);
  /* Ends its queued work, and any call that is blocked on it, and takes the place of destroying. */
  void (*abort_communicator)(void* device, void* communicator);
  void (*destroy_communicator)(void* device, void* communicator);
  /* Runs on the caller, and must not use the communicator. Declines what can be done only out of
   * place; the runtime then copies the source first. */
  OarlockStatus (*check_collective)(void* device, const OarlockBackendCollective* collective);
  OarlockStatus (*collective)(void* device, void* queue,
                              const OarlockBackendCollective* collective);

  /* The names that `library_version` knows: null, or a list that ends with null. */
  const char* const* libraries;

  /* Declines the types that `check_gemm` would refuse whatever the shape and the options. Opens no
   * device, and is asked only of one that has the feature gemm. */
  OarlockStatus (*describe_gemm)(int32_t index, OarlockDataType c, OarlockDataType a,
                                 OarlockDataType b, OarlockBackendGemmInfo* info);
  /* `check_gemm` has passed the first product, which must do for all. May decline; the runtime then
   * calls `gemm` for each, with the same queue. */
  OarlockStatus (*gemm_batch)(void* device, const OarlockWork* work,
                              const OarlockBackendGemmBatch* batch);

  /* The most threads in a group that `check_launch` accepts along x, or in a shape that the kernel
   * requires. */
  OarlockStatus (*max_group_size)(void* device, void* kernel, uint64_t* threads);

  /* For device memory without pointers, so that the race checker knows two allocations over the
   * same bytes. Sets `whole` to something that all of those share, and `offset` to where this one
   * starts in it. It runs under the runtime's locks, so it must not call the vendor or the host. */
  void (*locate_memory)(void* device, void* allocation, const void** whole, uint64_t* offset);

  /* Unmaps one whole piece and maps it in a reservation of the same device, where nothing is. Its
   * bytes may change. May decline; the runtime then unmaps it and maps a new one. After a failure
   * nothing is at the destination, and `unmap` is called for whatever is left at the source. */
  OarlockStatus (*move)(void* device, void* to_allocation, uint64_t to_offset,
                        void* from_allocation, uint64_t from_offset, uint64_t bytes);

  /* As `copy`, for a vendor that takes them all in one call. May decline; the runtime then calls
   * `copy` for each, with the same queue. */
  OarlockStatus (*copy_pieces)(void* device, const OarlockWork* work,
                               const OarlockCopyPieces* copy);

  /* Pins the user's host memory in place, for every device of the backend. May decline. The range
   * overlaps none that this entry has pinned, and no copy crosses its ends. If it is `read_only`,
   * its pages may be mapped so. An OarlockMemory in it has a `device`, and an `allocation` that is
   * `host` less `offset`. */
  OarlockStatus (*pin_host)(void* device, void* address, uint64_t bytes, int32_t read_only);
  void (*unpin_host)(void* device, void* address);
  uint64_t pin_alignment; /* of the ends of such a range: 0, or a power of two up to a page */

  /* ---- The vendor's graphs: all eight or none. Without them the runtime replays each operation.
   *
   * One thread makes all the calls of a capture, in one go. Its queues come from `create_queue`,
   * never run anything, and are in one capture at a time; they, their library handles and their
   * workspaces outlive the graphs. Between `begin_capture` and its end, a work entry that is given
   * one of them adds to the graph instead of running, with addresses and values as they are then.
   * It may decline, having added nothing: the runtime then ends the graph there, and does that
   * operation between graphs. After any failure it discards the capture, and replays its operations
   * one by one. Meanwhile other threads use the device, and this one may allocate memory and make
   * handles, but nothing waits for these queues or records an event in them. ---- */

  /* Declines a kind that is never worth offering, and any that it does not know. */
  OarlockStatus (*can_capture)(void* device, OarlockWorkKind kind);
  /* Each of the `count` queues, at least one, is a branch: its work is in order, and only marks
   * order it with the others'. A branch may stay empty. Forking them here, and joining them at the
   * end, is the backend's job. */
  OarlockStatus (*begin_capture)(void* device, void* const* queues, int32_t count, void** capture);
  /* `mark` stands for the queue's work so far, and belongs to the capture. */
  OarlockStatus (*mark_capture)(void* device, void* capture, void* queue, void** mark);
  /* The queue's later work follows the mark, which is of another queue of the capture. */
  OarlockStatus (*wait_in_capture)(void* device, void* capture, void* queue, void* mark);
  /* Exactly one of these two ends a capture, even if it fails, and leaves the queues fit for
   * another. `graph` is not null, and is ready to launch. */
  OarlockStatus (*end_capture)(void* device, void* capture, void** graph);
  void (*discard_capture)(void* device, void* capture);
  /* Adds the graph's work to any queue of the device, as one operation. It is ordered after the
   * graph's last launch, which may still be pending, on this queue or another. */
  OarlockStatus (*launch_graph)(void* device, void* graph, void* queue);
  /* Its launches have ended. The memory and the programs that it names may have gone already. */
  void (*destroy_graph)(void* device, void* graph);

  /* ---- Memory that processes share: all four or none.
   *
   * Another process knows the device by its `uuid`, else by its `pci_address`, else by its index.
   * Work takes these allocations as it takes any other, and so do the peers that are enabled.
   * `bytes` is a multiple of the granularity, and the address is one of `alignment`, a power of
   * two. ---- */

  OarlockStatus (*shared_granularity)(void* device, uint64_t* bytes);
  /* New memory, zeroed by the time that this returns, without a wait for any queue. `descriptor`
   * becomes the runtime's, and is closed on exec. It gives access to these bytes and to no others,
   * and keeps them for as long as any process has a copy of it or has them open. */
  OarlockStatus (*create_shared)(void* device, uint64_t bytes, uint64_t alignment,
                                 int32_t* descriptor, OarlockAllocation* allocation);
  /* `device` is the one that has the memory, which this process may have made. The descriptor is
   * borrowed. It and the size come from another process, so what is not such memory must be
   * OARLOCK_ERROR_INVALID_ARGUMENT, and nothing that its holders do may crash this one. */
  OarlockStatus (*open_shared)(void* device, int32_t descriptor, uint64_t bytes, uint64_t alignment,
                               OarlockAllocation* allocation);
  void (*close_shared)(void* device, void* allocation, uint64_t bytes);

  /* With OARLOCK_BACKEND_EVENTS_HIDE_FAULTS. Reports a failure of the queue's work that has ended,
   * without waiting for the rest, and as often as it is asked. Declines a queue that cannot tell.
   * It spares a wait on a queue that others use from covering the work that they added since. */
  OarlockStatus (*check_queue)(void* device, void* queue);
} OarlockBackend;

/* What a plugin exports. It starts no driver; `host` and the table last for ever. */
OARLOCK_API const OarlockBackend* oarlock_backend(const OarlockHost* host);

#ifdef __cplusplus
}
#endif

#endif
