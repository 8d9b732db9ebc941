// Devices, contexts, handles, and the life of the process.
#include <pthread.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "fakes/engine/state.hpp"

extern "C" int __cxa_atexit(void (*function)(void*), void* argument, void* library) noexcept;

namespace fake {
namespace {

// Not a valid address on x86-64 or AArch64.
constexpr Address first_handle = 0x00e0'0000'0000'0000;
constexpr int exit_status_of_a_failed_check = 99;

thread_local Context* bound_contexts[6] = {};

void before_fork() {
  for (Machine& each : machines()) {
    Frame call(each.vendor, "fork");
    if (setting("idle_fork", 0) != 0 && has_queued_work()) violation("work is still queued");
    call.lock.release();
  }
}

void after_fork_in_parent() {
  for (Machine& each : machines()) each.mutex.unlock();
}

void after_fork_in_child() {
  for (Machine& each : machines()) {
    new (&each.changed) std::condition_variable;  // the parent's waiters do not exist here
    each.waiters = 0;
    each.forked = each.started;
    each.violations = 0;
    each.violation_text.clear();
    each.mutex.unlock();
  }
}

// Runs after the program's exit handlers and static destructors.
__attribute__((destructor)) void check_at_exit() {
  bool failed = false;
  for (Machine& each : machines()) {
    const Frame call(each.vendor, "exit");
    if (setting("leaks", 0) != 0 && !each.forked && leaked(each) != 0) {
      for (const auto& [kind, count] : each.live) {
        if (count != 0 && kind != "context") violation("%" PRId64 " %s leaked", count, kind.data());
      }
      failed = true;
    }
    if (setting("strict", 0) != 0 && each.violations != 0) failed = true;
  }
  if (!failed) return;
  std::fputs("fake vendor library: failing the process for the violations above\n", stderr);
  std::fflush(nullptr);
  _exit(exit_status_of_a_failed_check);
}

}  // namespace

std::array<Machine, 6>& machines() {
  static auto* const all = [] {
    auto* made = new std::array<Machine, 6>;
    int index = 0;
    for (const char* vendor : {"cuda", "ascend", "cambricon", "kunlun", "sophgo", "opencl"}) {
      Machine& each = (*made)[index];
      each.vendor = vendor;
      each.index = index++;
      for (int number = 0; number < max_devices; ++number) {
        each.cards[number].card = number;
        each.cards[number].primary.device = &each.cards[number];
      }
    }
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    return made;
  }();
  return *all;
}

std::int64_t leaked(const Machine& machine) {
  std::int64_t total = 0;
  for (const auto& [kind, count] : machine.live) total += kind == "context" ? 0 : count;
  return total;
}

void start(const std::vector<int>& cards) {
  machine().started = true;
  machine().visible = cards;
  int ordinal = 0;
  for (const int number : cards) {
    card(number).ordinal = ordinal++;
    card(number).capacity = setting("memory", gib);
  }
  const auto on_exit = [](void* argument) {
    const Frame call(static_cast<Machine*>(argument)->vendor, "exit");
    call.machine.exited = true;
  };
  // TSan drops the argument unless some address stands for the library.
  __cxa_atexit(on_exit, &machine(), &machine());
}

void start_implicitly(std::vector<int> (*cards)()) {
  if (!started()) {
    const auto listed = cards();
    start(has_repeats(listed) ? std::vector<int>() : listed);
    for (Device& each : machine().cards) each.primary.references = 1;
  }
  if (bound_context() == nullptr && device_count() > 0) bound_context() = &device(0).primary;
}

bool started() { return machine().started; }
int device_count() { return static_cast<int>(machine().visible.size()); }
Device& card(int number) { return machine().cards.at(number); }

Device& device(std::int64_t ordinal) {
  if (ordinal < 0 || ordinal >= device_count()) {
    refuse(codes().invalid_device, "no device %" PRId64 " among %d", ordinal, device_count());
  }
  return card(machine().visible[ordinal]);
}

Device& use_silently(Device& device) {
  device.opened = true;
  ArmedFailure& failure = machine().failure;
  if (failure.awaits_device) {
    failure.awaits_device = false;
    failure.struck = frame().name;
    lose(device);
  }
  return device;
}

Device& use(Device& device, int status) {
  if (use_silently(device).lost) report_fault(status != 0 ? status : codes().lost);
  return device;
}

void lose(Device& device) {
  device.lost = true;
  for (const auto& queue : machine().queues) {
    if (&queue->device() == &device) drop_work(*queue);
  }
}

Context*& bound_context() { return bound_contexts[machine().index]; }

Context& current_context() {
  Context* context = bound_context();
  if (context == nullptr) refuse(codes().no_context, "the thread has no current context");
  if (context->references == 0) refuse(codes().no_context, "the current context was destroyed");
  use(*context->device);
  return *context;
}

void count_live(const char* kind, int change) { machine().live[kind] += change; }

void* add_object(std::shared_ptr<Object> object, const char* kind, Context* context) {
  const Address vendor_part = Address{1} << 40;
  void* handle =
      pointer_to(first_handle + machine().index * vendor_part + 16 * ++machine().handles_made);
  object->kind = kind;
  object->context = context;
  object->handle = handle;
  machine().objects[handle] = std::move(object);
  count_live(kind, 1);
  return handle;
}

std::shared_ptr<Object> object_at(const void* handle) {
  const auto found = machine().objects.find(handle);
  return found == machine().objects.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Object>> objects_of(std::string_view kind) {
  std::vector<std::shared_ptr<Object>> found;
  for (const auto& [handle, object] : machine().objects) {
    if (object->kind == kind) found.push_back(object);
  }
  return found;
}

void remove_object(const Object& object) {
  const void* handle = object.handle;
  count_live(object.kind, -1);
  machine().objects.erase(handle);
}

void refuse_handle(const void* handle) {
  const auto object = object_at(handle);
  if (object) refuse(codes().invalid_handle, "%p is a %s, of the wrong type", handle, object->kind);
  refuse(codes().invalid_handle, "%p is dead, or never was a handle", handle);
}

void forbid_other_contexts(const Object& object) {
  const Context* bound = bound_context();
  if (bound != nullptr && bound != object.context) {
    refuse(codes().wrong_context, "a %s of device %d is used under another context, on device %d",
           object.kind, object.context->device->ordinal, bound->device->ordinal);
  }
}

void require_own_context(const Object& object) {
  forbid_other_contexts(object);
  current_context();
}

}  // namespace fake
