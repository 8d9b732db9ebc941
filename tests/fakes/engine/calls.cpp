// The frame of a call: locking, counting, injected failures and violations.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "fakes/engine/state.hpp"

namespace fake {
namespace {

struct Refusal {
  int status;
  std::string text;
};

thread_local Frame* current_frame = nullptr;
thread_local const Machine* calling_back = nullptr;

Machine& machine_named(const char* vendor) {
  for (Machine& candidate : machines()) {
    if (std::strcmp(candidate.vendor, vendor) == 0) return candidate;
  }
  die(print("no vendor is called \"%s\"", vendor));
}

#define FAKE_FORMATTED(text, format)                     \
  char text[512];                                        \
  va_list arguments;                                     \
  va_start(arguments, format);                           \
  std::vsnprintf(text, sizeof(text), format, arguments); \
  va_end(arguments)

void check_process() {
  if (machine().exited) {
    if (setting("abort_after_exit", 0) != 0) die(print("%s after the driver's exit", frame().name));
    decline(codes().exited);
  }
  if (machine().forked) refuse(codes().forked, "called in the child of a started process");
  if (calling_back == &machine()) refuse(codes().failed, "called from a host callback");
}

void count_and_inject() {
  Frame& call = frame();
  ++call.machine.calls[call.name];
  ArmedFailure& failure = call.machine.failure;
  if (failure.countdown <= 0) return;
  if (!failure.function.empty() && !names_function(call.name, failure.function)) return;
  if (--failure.countdown > 0) return;
  if (failure.kind == OARLOCK_FAKE_STICKY) {
    failure.awaits_device = true;
    return;
  }
  failure.struck = call.name;
  call.late_failure = failure.kind == OARLOCK_FAKE_ERROR ? codes().failed : codes().out_of_memory;
  if (!call.finishing) decline(call.late_failure);
}

int run_call(const Library& library, const char* name, Body body, bool finishing, bool counted) {
  Frame call(library.vendor, name);
  call.codes = &library.codes;
  call.finishing = finishing;
  std::string text;
  try {
    if (counted) {
      check_process();
      count_and_inject();
      if (library.on_entry != nullptr) library.on_entry();
    }
    body();
    if (call.late_failure != 0) call.status = call.late_failure;
  } catch (const Refusal& refusal) {
    call.status = refusal.status;
    text = refusal.text;
  }
  if (call.status != 0 && library.on_failure != nullptr) {
    library.on_failure(call.status, print("%s: %d %s", name, call.status, text.c_str()).c_str());
  }
  return call.status;
}

}  // namespace

Frame::Frame(const char* vendor, const char* name)
    : machine(machine_named(vendor)), lock(machine.mutex), outer(current_frame), name(name) {
  current_frame = this;
  if (!machine.configured) read_settings();
  machine.configured = true;
}

Frame::~Frame() { current_frame = outer; }
Frame& frame() { return *current_frame; }
const Codes& codes() { return *frame().codes; }

int Library::operator()(const char* name, Body body) const {
  return run_call(*this, name, body, false, true);
}
int Library::finishing(const char* name, Body body) const {
  return run_call(*this, name, body, true, true);
}
int Library::uncounted(const char* name, Body body) const {
  return run_call(*this, name, body, false, false);
}

bool names_function(std::string_view symbol, std::string_view function) {
  if (!symbol.starts_with(function)) return false;
  symbol.remove_prefix(function.size());
  return symbol.empty() || symbol.starts_with("_v") || symbol.starts_with("_V") || symbol == "_64";
}

std::string print(const char* format, ...) {
  FAKE_FORMATTED(text, format);
  return text;
}

void violation(const char* format, ...) {
  FAKE_FORMATTED(text, format);
  if (++machine().violations > 100) return;
  const std::string line = print("%s: %s\n", frame().name, text);
  machine().violation_text += line;
  std::fprintf(stderr, "fake %s: violation in %s", machine().vendor, line.c_str());
}

void refuse(int status, const char* format, ...) {
  FAKE_FORMATTED(text, format);
  violation("%s", text);
  throw Refusal{status, text};
}

void decline(int status) { throw Refusal{status, {}}; }
void answer(int status) { frame().status = status; }

void report_fault(int status) {
  frame().late_failure = status;
  if (!frame().finishing) decline(status);
}

void count(Counter counter, std::int64_t change) { machine().counters[counter] += change; }

bool is_failing() { return frame().late_failure != 0; }

void require(bool holds, const char* rule) {
  if (!holds) refuse(codes().invalid_value, "%s", rule);
}

void die(const std::string& why) {
  std::fprintf(stderr, "fake vendor library: %s\n", why.c_str());
  std::abort();
}

void copy_text(char* destination, std::int64_t capacity, const std::string& text) {
  require(destination != nullptr && capacity > 0, "the text needs a buffer");
  std::snprintf(destination, capacity, "%s", text.c_str());
}

void block() {
  ++machine().waiters;
  machine().changed.wait_for(frame().lock, std::chrono::milliseconds(50));
  --machine().waiters;
}

void wake_all() { machine().changed.notify_all(); }

void unlocked(Body body) {
  frame().lock.unlock();
  body();
  frame().lock.lock();
}

void run_callback(Body body) {
  calling_back = &machine();
  unlocked(body);
  calling_back = nullptr;
}

double now_ms() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::milli>(now).count();
}

}  // namespace fake
