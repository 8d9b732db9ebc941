#include "harness.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

#include "suite.hpp"
#include "tools.hpp"
#include "watchdog.hpp"

namespace oarlock::conformance {
namespace {

struct Test {
  const char* name;
  void (*body)(Device);
};

struct Skipped {
  std::string reason;
};

std::vector<Test>& all_tests() {
  static std::vector<Test> tests;
  return tests;
}

std::string describe_error(const Error& error) {
  return std::string(to_string(error.code())) + " (" + error.what() + ")";
}

/// While it lives, a crash names the test and then takes its usual course.
class CrashNotice {
 public:
  explicit CrashNotice(const char* name) {
    name_ = name;
    struct sigaction action {};
    action.sa_handler = announce;
    for (const int signal : signals) sigaction(signal, &action, &previous_[signal]);
  }
  CrashNotice(const CrashNotice&) = delete;
  CrashNotice& operator=(const CrashNotice&) = delete;
  ~CrashNotice() { restore(); }

 private:
  // Only if it is still ours: a driver may have put in its own since.
  static void restore() {
    for (const int signal : signals) {
      struct sigaction current {};
      sigaction(signal, nullptr, &current);
      if (current.sa_handler == announce) sigaction(signal, &previous_[signal], nullptr);
    }
  }
  // A fault happens again on return, under the handler that was there before.
  static void announce(int signal) {
    for (const char* text : {"\ncrashed in the test \"", name_.load(), "\"\n"}) {
      if (write(STDERR_FILENO, text, std::strlen(text)) < 0) break;
    }
    sigaction(signal, &previous_[signal], nullptr);
  }

  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
  static inline std::array<struct sigaction, NSIG> previous_{};
  static inline std::atomic<const char*> name_{nullptr};
};

Result run_here(const Test& test, Device device) {
  Result result{test.name, Outcome::failed, {}};
  try {
    test.body(device);
    result.outcome = Outcome::passed;
  } catch (const Skipped& skipped) {
    result = {test.name, Outcome::skipped, skipped.reason};
  } catch (const Error& error) {
    result.detail = "unexpected " + describe_error(error);
  } catch (const std::exception& error) {
    result.detail = error.what();
  }
  // What this test left running must not reach into the next.
  static_cast<void>(error_from(ATTEMPT(device.synchronize())));
  return result;
}

bool may_compile(std::string_view name) {
  return name.find("gemm") != name.npos || name.starts_with("programs:");
}

// Each test has a fresh thread, which has never set a device.
Result run_watched(const Test& test, Device device, const RunOptions& options, bool& hung) {
  const CrashNotice notice(test.name);
  const auto shared = std::make_shared<Result>();
  const Gate ended;
  const auto start = Clock::now();
  std::thread thread([=] {
    *shared = run_here(test, device);
    ended.open();
  });
  hung = !ends_in_time(ended, options.timeout, may_compile(test.name) ? options.compile_time : 0s);
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  if (hung) {
    thread.detach();
    return {test.name, Outcome::failed,
            "hung: no end after " + describe(options.timeout.count()) + " s", seconds};
  }
  thread.join();
  shared->seconds = seconds;
  return *shared;
}

}  // namespace

Registration::Registration(const char* name, void (*body)(Device)) {
  const auto later = [&](const Test& test) { return std::strcmp(test.name, name) > 0; };
  all_tests().insert(std::find_if(all_tests().begin(), all_tests().end(), later), {name, body});
}

void fail(const std::string& what, SourceLine where) {
  const std::string path = where.file;
  throw std::runtime_error(path.substr(path.rfind('/') + 1) + ":" + std::to_string(where.line) +
                           ": " + what);
}

void skip(const std::string& reason) { throw Skipped{reason}; }

void check(bool holds, const char* condition, SourceLine where) {
  if (!holds) fail(std::string("expected ") + condition, where);
}

const Message& Message::naming(std::string_view part, SourceLine where) const {
  if (text.find(part) == std::string::npos) {
    fail("the message " + describe(text) + " does not name " + describe(part), where);
  }
  return *this;
}

std::optional<Error> error_from(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

Message check_fails(ErrorCode code, Action action, SourceLine where) {
  const auto error = error_from(action);
  if (error && error->code() == code) return {error->what()};
  fail("expected the error " + std::string(to_string(code)) + ", but got " +
           (error ? describe_error(*error) : "none"),
       where);
}

void skip_if_unsupported(Action action) {
  const auto error = error_from(action);
  if (!error) return;
  if (error->code() == ErrorCode::unsupported) skip(error->what());
  throw Error(*error);
}

std::string_view to_string(Outcome outcome) {
  return outcome == Outcome::passed ? "passed" : outcome == Outcome::failed ? "failed" : "skipped";
}

std::vector<Result> run(Device device, RunOptions options) {
  std::vector<Test> tests;
  for (const Test& test : all_tests()) {
    if (std::strstr(test.name, options.filter.c_str()) != nullptr) tests.push_back(test);
  }
  if (tests.empty()) {
    throw Error(ErrorCode::not_found, "no test has " + describe(options.filter) +
                                          " in its name; try a topic such as \"copy:\"");
  }
  std::vector<Result> results;
  bool hung = false;
  for (const Test& test : tests) {
    if (hung) {
      results.push_back({test.name, Outcome::skipped, "an earlier test hung"});
      continue;
    }
    if (options.starting) options.starting(test.name, results.size(), tests.size());
    results.push_back(run_watched(test, device, options, hung));
  }
  return results;
}

std::size_t count(const std::vector<Result>& results, Outcome outcome) {
  return std::count_if(results.begin(), results.end(),
                       [&](const Result& result) { return result.outcome == outcome; });
}

std::string summary(Device device, const std::vector<Result>& results) {
  std::string text;
  for (const Outcome outcome : {Outcome::skipped, Outcome::failed}) {
    // Tests with the same reason stand together under it.
    std::vector<std::string> reasons;
    for (const Result& first : results) {
      if (first.outcome != outcome) continue;
      if (std::find(reasons.begin(), reasons.end(), first.detail) != reasons.end()) continue;
      reasons.push_back(first.detail);
      text += (outcome == Outcome::failed ? "FAILED: " : "Skipped: ") + first.detail + "\n";
      for (const Result& result : results) {
        if (result.outcome == outcome && result.detail == first.detail) {
          text += "  " + result.name + "\n";
        }
      }
    }
  }
  if (!text.empty()) text += "\n";
  return text + std::string(device.id()) + ": " + describe(count(results, Outcome::passed)) +
         " passed, " + describe(count(results, Outcome::failed)) + " failed, " +
         describe(count(results, Outcome::skipped)) + " skipped\n";
}

}  // namespace oarlock::conformance
