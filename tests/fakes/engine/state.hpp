// The engine's private state.
#pragma once

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>

#include "fakes/control.h"
#include "fakes/engine/graph.hpp"

namespace fake {

struct Block;
struct Clique;

struct ArmedFailure {
  std::string function;
  std::int64_t countdown = 0;
  OarlockFakeFailure kind = OARLOCK_FAKE_ERROR;
  bool awaits_device = false;
  const char* struck = nullptr;
};

struct Machine {
  const char* vendor = nullptr;
  int index = 0;
  std::mutex mutex;
  std::condition_variable changed;
  int waiters = 0;

  std::map<std::string, std::string> settings;
  bool configured = false, started = false, forked = false, exited = false;
  std::array<Device, max_devices> cards;
  std::vector<int> visible;

  std::map<const void*, std::shared_ptr<Object>> objects;
  std::uint64_t handles_made = 0, captures_begun = 0;
  std::vector<std::shared_ptr<Queue>> queues;
  std::map<std::pair<int, Address>, std::shared_ptr<Block>> blocks;  // by address space
  Address addresses_made = 0;
  std::vector<std::shared_ptr<Clique>> cliques;

  std::map<std::string_view, std::int64_t> live;
  std::map<const char*, std::int64_t> calls;
  std::int64_t violations = 0;
  std::string violation_text;
  ArmedFailure failure;
  std::int64_t tasks_until_fault = 0;
  FaultHandler on_fault = nullptr;
  std::map<Counter, std::int64_t> counters;
};

/// Holds a machine's lock, and makes it the one that the engine acts on.
struct Frame {
  Frame(const char* vendor, const char* name);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  Machine& machine;
  std::unique_lock<std::mutex> lock;
  Frame* outer;
  const char* name;
  const Codes* codes = nullptr;
  int status = 0;
  int late_failure = 0;  // what a finishing call reports once it has taken effect
  bool finishing = false;
};

Frame& frame();
inline Machine& machine() { return frame().machine; }
std::array<Machine, 6>& machines();

void read_settings();
void apply_settings(std::string_view text);
[[noreturn]] void die(const std::string& why);
std::int64_t leaked(const Machine& machine);
bool names_function(std::string_view symbol, std::string_view function);
bool has_queued_work();

}  // namespace fake
