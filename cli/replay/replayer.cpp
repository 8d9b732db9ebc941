#include "replay/replayer.hpp"

#include <filesystem>
#include <unordered_map>

#include <oarlock/sim.hpp>
#include <oarlock/stream.hpp>

#include "replay/lag.hpp"
#include "replay/trace.hpp"
#include "replay/verdict.hpp"

namespace oarlock::replay {
namespace {

/// Reads the file again, so that a replay need not remember every id that it has freed.
std::string why_not_live(const std::string& path, const Row& bad) {
  const std::string id = "id " + in_quotes(bad.id);
  std::error_code ignored;
  if (path == "-" || !std::filesystem::is_regular_file(path, ignored)) {
    return "free of " + id + ", which is not live: an unknown id, or a double free";
  }
  std::uint64_t freed_on = 0;
  TraceReader reader(path);
  for (Row row; reader.next(row) && row.line < bad.line;) {
    if (row.id == bad.id) freed_on = row.line;
  }
  if (freed_on == 0) return "free of unknown " + id + ": no earlier row allocates it";
  return "double free of " + id + ": it was already freed on line " + std::to_string(freed_on);
}

class Replayer {
 public:
  Replayer(const TraceFile& file, const Pool& pool, Options options)
      : reader(file), path_(file.path), pool_(pool), lag_(options.ahead) {}

  void allocate(const Row& row) {
    if (const auto same = live_.find(row.id); same != live_.end()) {
      fail(row, "id " + in_quotes(row.id) + " is already allocated, on line " +
                    std::to_string(same->second.line) + ", and has not been freed");
    }
    const std::uint64_t number = row.stream.value_or(0);
    auto user = streams_.find(number);
    if (user == streams_.end()) user = streams_.emplace(number, User{Stream(pool_.device())}).first;
    const std::string label = reader.lines().label(row.line);
    live_[row.id] = {
        lag_.allocate(pool_, user->second.stream, row.bytes.value_or(0), {.label = label}), number,
        row.line};
    ++user->second.buffers;
  }

  void free(const Row& row) {
    const auto found = live_.find(row.id);
    if (found == live_.end()) fail(row, why_not_live(path_, row));
    const Live& live = found->second;
    const auto check = [&](const std::string& name, auto given, std::uint64_t expected) {
      if (given.value_or(expected) == expected) return;
      fail(row, "the free of id " + in_quotes(row.id) + " has " + name + " " +
                    std::to_string(*given) + ", but its alloc on line " +
                    std::to_string(live.line) + " has " + std::to_string(expected));
    };
    check("bytes", row.bytes, live.buffer.size());
    check("stream", row.stream, live.stream);
    const auto user = streams_.find(live.stream);
    lag_.free(std::move(found->second.buffer), user->second.stream);
    live_.erase(found);
    // A program with thousands of streams dropped most of them, which a trace does not show.
    if (--user->second.buffers == 0 && streams_.size() > 64) streams_.erase(user);
  }

  TraceReader reader;

 private:
  struct Live {
    Buffer buffer;
    std::uint64_t stream = 0, line = 0;
  };
  struct User {
    Stream stream;
    std::uint64_t buffers = 0;
  };

  [[noreturn]] void fail(const Row& row, const std::string& cause) const {
    reader.lines().fail(row.line, cause);
  }

  const std::string& path_;
  const Pool& pool_;
  std::unordered_map<std::uint64_t, User> streams_;
  std::unordered_map<std::string, Live> live_;
  Lag lag_;
};

}  // namespace

double Result::waste() const {
  if (stats.peak_in_use_bytes == 0) return 0;
  return static_cast<double>(stats.peak_reserved_bytes) / stats.peak_in_use_bytes - 1;
}

Device unbounded_device() {
  // Without pointers it takes none of the host's address space, which may be limited.
  return sim::add_device({.memory_bytes = std::uint64_t{16} << 40, .without = {Feature::pointers}});
}

Result run(const TraceFile& file, const Pool& pool, Function<void(Step)> observe, Options options) {
  Replayer replayer(file, pool, options);
  Result result;
  result.origin = replayer.reader.origin();
  Step step;
  for (Row row; replayer.reader.next(row);) {
    try {
      row.allocates ? replayer.allocate(row) : replayer.free(row);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      const std::string place = replayer.reader.lines().place(row.line);
      require_grounds(pool, row.bytes.value_or(0), place, error);
      result.out_of_memory.emplace(error.code(), place + ": out of memory: " + error.what());
      break;
    }
    if (++step.events % 4096 == 0) step.file_bytes_read = replayer.reader.lines().bytes_read();
    observe(step);
  }
  result.events = step.events;
  result.stats = pool.stats();
  return result;
}

}  // namespace oarlock::replay
