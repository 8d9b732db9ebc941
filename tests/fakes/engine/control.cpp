#include "fakes/control.h"

#include <algorithm>

#include "fakes/engine/state.hpp"

using fake::Frame;

namespace {

constexpr std::string_view known_kinds[] = {
    "context", "stream", "event",  "memory",     "pinned",       "reservation", "physical",
    "mapping", "module", "handle", "descriptor", "communicator", "graph"};

constexpr std::pair<std::string_view, fake::Counter> known_counters[] = {
    {"tasks", fake::Counter::tasks},
    {"failed_tasks", fake::Counter::failed_tasks},
    {"spinning_threads", fake::Counter::spinning_threads},
    {"spinning_waits", fake::Counter::spinning_waits},
    {"host_filled_bytes", fake::Counter::host_filled_bytes},
    {"error_texts", fake::Counter::error_texts},
    {"error_round_trips", fake::Counter::error_round_trips},
    {"uncached_grants", fake::Counter::uncached_grants},
    {"captured_nodes", fake::Counter::captured_nodes},
    {"allocation_nodes", fake::Counter::allocation_nodes},
    {"replays", fake::Counter::replays},
    {"rdma_allocations", fake::Counter::rdma_allocations}};

const char* kept_for_this_thread(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

void set_gate(const char* vendor, int device, bool held) {
  const Frame call(vendor, "a gate");
  fake::card(device).held = held;
  fake::wake_all();
}

}  // namespace

void oarlock_fake_set(const char* vendor, const char* settings) {
  const Frame call(vendor, __func__);
  fake::apply_settings(settings);
}

int64_t oarlock_fake_live(const char* vendor, const char* kind) {
  const Frame call(vendor, __func__);
  if (kind == nullptr) return fake::leaked(call.machine);
  const auto* known = std::find(std::begin(known_kinds), std::end(known_kinds), kind);
  if (known == std::end(known_kinds)) fake::die(fake::print("no kind is called \"%s\"", kind));
  return call.machine.live[*known];
}

uint64_t oarlock_fake_used_bytes(const char* vendor, int device) {
  const Frame call(vendor, __func__);
  return fake::card(device).used;
}

uint64_t oarlock_fake_opened(const char* vendor) {
  const Frame call(vendor, __func__);
  uint64_t opened = 0;
  for (const fake::Device& device : call.machine.cards) opened |= device.opened ? device.bit() : 0;
  return opened;
}

int64_t oarlock_fake_violations(const char* vendor) {
  return Frame(vendor, __func__).machine.violations;
}

const char* oarlock_fake_violation_text(const char* vendor) {
  return kept_for_this_thread(Frame(vendor, __func__).machine.violation_text);
}

int64_t oarlock_fake_calls(const char* vendor, const char* function) {
  const Frame call(vendor, __func__);
  int64_t total = 0;
  for (const auto& [symbol, count] : call.machine.calls) {
    if (function == nullptr || fake::names_function(symbol, function)) total += count;
  }
  return total;
}

const char* oarlock_fake_call_text(const char* vendor) {
  const Frame call(vendor, __func__);
  std::string text;
  for (const auto& [symbol, count] : call.machine.calls) {
    text.append(symbol).append("=").append(std::to_string(count)).append("\n");
  }
  return kept_for_this_thread(std::move(text));
}

void oarlock_fake_fail(const char* vendor, const char* function, int64_t nth,
                       OarlockFakeFailure failure) {
  const Frame call(vendor, __func__);
  call.machine.failure = {function != nullptr ? function : "", nth, failure};
}

const char* oarlock_fake_failed_call(const char* vendor) {
  return Frame(vendor, __func__).machine.failure.struck;
}

void oarlock_fake_fail_task(const char* vendor, int64_t nth) {
  const Frame call(vendor, __func__);
  call.machine.tasks_until_fault = nth;
}

int64_t oarlock_fake_count(const char* vendor, const char* counter) {
  const Frame call(vendor, __func__);
  for (const auto& [name, known] : known_counters) {
    if (name == counter) return call.machine.counters[known];
  }
  fake::die(fake::print("no counter is called \"%s\"", counter));
}

void oarlock_fake_lose(const char* vendor, int device) {
  const Frame call(vendor, __func__);
  fake::lose(fake::card(device));
}

void oarlock_fake_hold(const char* vendor, int device) { set_gate(vendor, device, true); }
void oarlock_fake_release(const char* vendor, int device) { set_gate(vendor, device, false); }
int oarlock_fake_waiters(const char* vendor) { return Frame(vendor, __func__).machine.waiters; }

int oarlock_fake_current_device(const char* vendor) {
  const Frame call(vendor, __func__);
  return fake::bound_context() != nullptr ? fake::bound_context()->device->card : -1;
}

void oarlock_fake_reset(const char* vendor) {
  const Frame call(vendor, __func__);
  call.machine.violations = 0;
  call.machine.violation_text.clear();
  call.machine.calls.clear();
  call.machine.failure = {};
  call.machine.tasks_until_fault = 0;
  std::erase_if(call.machine.counters,
                [](const auto& each) { return each.first != fake::Counter::spinning_threads; });
  for (const auto& queue : call.machine.queues) {
    queue->fault = queue->context->fault = 0;
    queue->health = fake::Health::sound;
    for (auto& operation : queue->operations) operation.fails = false;
  }
  for (fake::Device& device : call.machine.cards) {
    device.held = device.lost = false;
    device.primary.fault = 0;
  }
  fake::wake_all();
}
