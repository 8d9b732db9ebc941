// One vendor's devices and objects, and the frame that every fake entry point runs in.
//
// A call holds its machine's lock except while it blocks. The engine's functions act on the
// machine of the call in progress.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#define FAKE_API extern "C" __attribute__((visibility("default")))
#define FAKE_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))

/// The release that this library stands for, in its vendor's own numbering. Linked in last, so
/// that one compilation serves every generation.
extern "C" __attribute__((visibility("hidden"))) const int fake_generation;

#pragma GCC visibility push(default)
namespace fake {

using Address = std::uint64_t;
constexpr std::uint64_t kib = 1024, mib = kib * kib, gib = mib * kib;
constexpr int max_devices = 64;

/// Borrows a callable for the length of one call.
class Body {
 public:
  template <class F>
  Body(const F& function)
      : function_(&function), run_([](const void* f) { (*static_cast<const F*>(f))(); }) {}
  void operator()() const { run_(function_); }

 private:
  const void* function_;
  void (*run_)(const void*);
};

/// A library's status for each fault that the engine can find.
struct Codes {
  int invalid_value, invalid_handle, invalid_device, no_context, wrong_context;
  int out_of_memory, unsupported, failed, lost, forked, exited;
};

struct Library {
  const char* vendor;
  Codes codes;
  void (*on_entry)() = nullptr;
  void (*on_failure)(int status, const char* text) = nullptr;

  /// Runs an entry point and returns its status.
  int operator()(const char* name, Body body) const;
  /// The same for a release, wait or query, which takes effect even when it is made to fail.
  int finishing(const char* name, Body body) const;
  /// The same for a call that is neither counted nor failed, and starts nothing.
  int uncounted(const char* name, Body body) const;
};

const Codes& codes();
/// Records a broken rule and carries on, as where the real library would let it pass.
FAKE_PRINTF(1) void violation(const char* format, ...);
/// Records a broken rule and ends the call with `status`.
[[noreturn]] FAKE_PRINTF(2) void refuse(int status, const char* format, ...);
/// Ends the call with a failure that is no fault of the caller's.
[[noreturn]] void decline(int status);
/// Sets the call's status and carries on, as for "not ready".
void answer(int status);
/// Fails the call for an earlier fault: at once, or after it has taken effect if it is finishing.
void report_fault(int status);
/// Whether a finishing call is going to report a failure.
bool is_failing();
/// Refuses the call as an invalid value unless `rule` holds.
void require(bool holds, const char* rule);

template <class T>
T& out(T* pointer) {
  require(pointer != nullptr, "a pointer argument must not be null");
  return *pointer;
}
void copy_text(char* destination, std::int64_t capacity, const std::string& text);
FAKE_PRINTF(1) std::string print(const char* format, ...);

std::int64_t setting(const char* key, std::int64_t otherwise);
std::string setting_text(const char* key, const char* otherwise);

/// What `oarlock_fake_count` reads.
enum class Counter {
  tasks,
  failed_tasks,
  spinning_threads,
  spinning_waits,
  host_filled_bytes,
  error_texts,
  error_round_trips,
  uncached_grants,
  captured_nodes,
  allocation_nodes,
  replays,
  rdma_allocations
};
void count(Counter counter, std::int64_t change = 1);

struct Queue;
struct Device;

struct Context {
  Device* device = nullptr;
  int references = 0;
  std::shared_ptr<Queue> default_queue;
  bool stops_on_failure = false;
  int fault = 0;  // the status of the task that stopped it
};

struct Device {
  int card = 0;      // before the visible-devices variables
  int ordinal = -1;  // after them
  std::uint64_t capacity = 0, used = 0;
  std::uint64_t peers = 0;  // cards whose memory this one may touch, as bits
  bool held = false, lost = false, opened = false;
  Context primary;

  std::uint64_t bit() const { return std::uint64_t{1} << card; }
};

/// Starts the driver with these cards visible, and registers its exit handler.
void start(const std::vector<int>& cards);
/// For runtimes with no contexts: starts with `cards()` unless they repeat, if not yet started, and
/// puts a thread that has no device on device 0.
void start_implicitly(std::vector<int> (*cards)());
bool started();
/// The cards that a visible-devices variable names, up to its first bad item; all when it is
/// unset. `uuid` gives a card's name for vendors that accept a unique prefix of one.
std::vector<int> visible_cards(const char* variable, std::string (*uuid)(int card) = nullptr);
bool has_repeats(const std::vector<int>& cards);
int card_count();
int device_count();
Device& device(std::int64_t ordinal);
Device& card(int number);

/// Opens the device, and fails the call if it has a sticky fault: with `status`, unless that is 0.
Device& use(Device& device, int status = 0);
/// Opens the device for a call that says nothing of its faults.
Device& use_silently(Device& device);
void lose(Device& device);

/// The calling thread's context, or null.
Context*& bound_context();
/// The calling thread's context, on a healthy device.
Context& current_context();
inline Device& current_device() { return *current_context().device; }

/// Something that the caller holds by a handle. Handles are never reused or dereferenced.
struct Object {
  virtual ~Object() = default;
  const char* kind = "descriptor";
  Context* context = nullptr;
  void* handle = nullptr;
};

void count_live(const char* kind, int change);
void* add_object(std::shared_ptr<Object> object, const char* kind, Context* context);
/// Null if the handle is dead or never was one.
std::shared_ptr<Object> object_at(const void* handle);
std::vector<std::shared_ptr<Object>> objects_of(std::string_view kind);
void remove_object(const Object& object);
[[noreturn]] void refuse_handle(const void* handle);
/// Refuses the call if another context than the object's is current.
void forbid_other_contexts(const Object& object);
/// Refuses the call unless the object's context is the current one, on a healthy device.
void require_own_context(const Object& object);

template <class T>
T& create(void** handle, const char* kind, Context* context = nullptr) {
  void*& result = out(handle);
  T* object = new T;
  result = add_object(std::shared_ptr<Object>(object), kind, context);
  return *object;
}

template <class T>
T& find(const void* handle) {
  T* object = dynamic_cast<T*>(object_at(handle).get());
  if (object == nullptr) refuse_handle(handle);
  return *object;
}

/// Finds an object that may be used only under its own context.
template <class T>
T& find_own(const void* handle) {
  T& object = find<T>(handle);
  require_own_context(object);
  return object;
}

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
inline void* pointer_to(Address address) { return reinterpret_cast<void*>(address); }
constexpr std::uint64_t round_up(std::uint64_t n, std::uint64_t unit) {
  return (n + unit - 1) / unit * unit;
}

/// Lets go of the lock until something changes, or a short time has passed.
void block();
void wake_all();
/// Runs `body` without the lock.
void unlocked(Body body);
/// Runs the caller's callback without the lock. Any call that it makes is refused.
void run_callback(Body body);
double now_ms();

}  // namespace fake
#pragma GCC visibility pop
