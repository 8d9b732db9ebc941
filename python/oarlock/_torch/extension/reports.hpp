// Races, in the words of a PyTorch script.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <set>

#include <c10/util/DimVector.h>

#include "queues.hpp"

namespace oarlock::pytorch {

struct Shape {
  std::string type;
  c10::DimVector sizes;
};

/// An operator touching a tensor.
struct Use {
  std::string_view operation;
  const Queue* queue = nullptr;  ///< Null for the host.
  bool write = false;
  SourceLine where;
  Shape shape{};
  std::uint64_t tick = 0;

  /// Hold the lock for these two.
  [[nodiscard]] bool awaited() const { return host_clock.at(queue->number) >= tick; }
  [[nodiscard]] bool precedes(const Queue& later) const {
    return awaited() || later.clock.at(queue->number) >= tick;
  }
};

/// Hold the lock for all that adds a report.
class Reports {
 public:
  /// From now on reports go to standard error, and the script goes on. Until then each is an error.
  /// `tally` is a file that gets a byte for each, from every process of the script.
  void print_from_now_on(std::string tally) {
    prints_ = true;
    tally_ = std::move(tally);
  }

  /// `pinned` is whether the memory is the host's.
  void add_unordered(const RaceReport& race, const Use& now, bool pinned) {
    const Use earlier{race.earlier.operation, queues.find(race.earlier.stream), race.earlier.write,
                      race.earlier.where};
    if (!is_new(earlier.where, now.where)) return;
    if (earlier.queue == nullptr) return add(race.message + "\n");
    add("race on " + describe(now.shape) + (pinned ? " in pinned memory" : "") + "\n" +
        row("earlier:", action(earlier), earlier.where) + row("now:", action(now), now.where) +
        "  Nothing orders the two. Before " + place(now.where) + ", " + wait(earlier, now) + "\n");
  }

  /// `now` writes a tensor that PyTorch's allocator could have put where `earlier`'s was.
  void add_reuse(const Use& earlier, SourceLine freed_at, const Queue& home, const Use& now) {
    if (!is_new(earlier.where, now.where)) return;
    const bool unrecorded = earlier.queue != &home;
    add("race on the memory of " + describe(earlier.shape) + ", which was freed while in use\n" +
        row("earlier:", action(earlier), earlier.where) +
        (unrecorded ? row("freed:", "PyTorch may now reuse it for " + home.name(), freed_at) : "") +
        row("now:", action(now) + ", as a new tensor of shape " + c10::str(sizes(now.shape)),
            now.where) +
        "  Nothing orders the two. " +
        (unrecorded ? "Before the tensor is freed, call tensor.record_stream(" +
                          variable(*earlier.queue) + ").\n  Or, before "
                    : "Before ") +
        place(now.where) + ", " + wait(earlier, now) + "\n");
  }

  /// Throws the report that is waiting, if any. Do not hold the lock.
  void raise() {
    if (!waiting_) return;
    std::string text;
    if (const Lock lock(state_mutex); waiting_.exchange(false)) text = std::move(error_);
    TORCH_CHECK(text.empty(), text);
  }

  /// Of those printed by this process.
  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  using Line = std::pair<std::string, int>;

  static Line line_of(SourceLine where) {
    return {where.file != nullptr ? where.file : "", where.line};
  }
  // The next turn of a loop has the same two lines the other way round.
  bool is_new(SourceLine one, SourceLine other) {
    const Line first = line_of(one), second = line_of(other);
    return !prints_ || seen_.emplace(std::min(first, second), std::max(first, second)).second;
  }

  void add(const std::string& text) {
    if (!prints_) {
      if (!waiting_.exchange(true)) error_ = text;
      return;
    }
    ++count_;
    std::fprintf(stderr, "oarlock: %s\n", text.c_str());
    if (const int file = ::open(tally_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC); file >= 0) {
      [[maybe_unused]] const auto written = ::write(file, "r", 1);
      ::close(file);
    }
  }

  static c10::IntArrayRef sizes(const Shape& shape) { return shape.sizes; }
  static std::string describe(const Shape& shape) {
    return c10::str("a tensor of shape ", sizes(shape), " and type ", shape.type);
  }
  static std::string action(const Use& use) {
    return c10::str(use.operation, use.write ? " writes" : " reads", " it on ",
                    use.queue != nullptr ? use.queue->name() : "the host");
  }
  static std::string place(SourceLine where) {
    return where.file != nullptr ? c10::str(where.file, ":", where.line) : "an unknown line";
  }
  static std::string source(SourceLine where) {
    std::ifstream file(where.file != nullptr ? where.file : "");
    std::string text;
    for (int line = 0; line < where.line; ++line) {
      if (!std::getline(file, text)) return "";
    }
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);  // a byte order mark
    text.erase(0, text.find_first_not_of(" \t"));
    std::erase_if(text, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; });
    return text;
  }
  static std::string row(std::string title, const std::string& text, SourceLine where) {
    title.resize(9, ' ');
    const std::string code = source(where);
    return "  " + title + text + "\n           " + place(where) +
           (code.empty() ? "" : ": " + code) + "\n";
  }

  static std::string variable(const Queue& queue) {
    // A collective starts after the work of the stream that is current at its call.
    if (queue.of_group) return c10::str("torch.", setup.type_name, ".current_stream()");
    if (queue.id != 0) return c10::str("stream", queue.id);
    return c10::str("torch.", setup.type_name, ".default_stream(",
                    queue.device == 0 ? "" : std::to_string(queue.device), ")");
  }
  static std::string wait(const Use& earlier, const Use& now) {
    if (earlier.queue->of_group && now.queue != nullptr) {
      return "call\n    work.wait()\n  on what " + place(earlier.where) + " returned" +
             (now.queue->of_group ? "." : ", while " + now.queue->name() + " is current.");
    }
    std::string text =
        now.queue != nullptr
            ? c10::str("call\n    ", variable(*now.queue), ".wait_stream(",
                       variable(*earlier.queue), ")\n  or wait for")
            : c10::str("call\n    ", variable(*earlier.queue), ".synchronize()\n  or synchronize");
    text += " an event recorded after " + place(earlier.where) + ".";
    for (const Queue* queue : {earlier.queue, now.queue}) {
      if (queue == nullptr || queue->id == 0 || queue->of_group) continue;
      text += "\n  " + variable(*queue) + " was made at " + place(queue->made_at) + ".";
    }
    return text;
  }

  bool prints_ = false;
  std::string tally_, error_;
  std::atomic<bool> waiting_ = false;
  std::atomic<std::size_t> count_ = 0;
  std::set<std::pair<Line, Line>> seen_;
};

inline Reports& reports = *new Reports;

/// Has the checker hand this thread's races to next_race, for as long as it lives.
struct Collecting {
  Collecting() { collect_races(true); }
  Collecting(const Collecting&) = delete;
  Collecting& operator=(const Collecting&) = delete;
  ~Collecting() {
    collect_races(false);
    while (next_race()) {
    }
  }
};

}  // namespace oarlock::pytorch
