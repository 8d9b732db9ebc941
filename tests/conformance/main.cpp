// The suite alone, with no dependency but liboarlock.

#include <cstdio>

#include "expected_skips.hpp"

int main(int count, char** words) {
  namespace conformance = oarlock::conformance;
  constexpr std::string_view skips_option = "--skips=";
  std::vector<std::string> plain, skip_files;
  for (int index = 1; index < count; ++index) {
    const std::string word = words[index];
    word.starts_with(skips_option) ? skip_files.push_back(word.substr(skips_option.size()))
                                   : plain.push_back(word);
  }
  if (plain.empty() || plain.size() > (skip_files.empty() ? 2U : 1U)) {
    std::fputs("usage: oarlock_conformance DEVICE [PART OF A TEST'S NAME | --skips=FILE...]\n",
               stderr);
    return 2;
  }
  try {
    const oarlock::Device device(plain[0]);
    conformance::RunOptions options{.filter = plain.size() == 2 ? plain[1] : ""};
    options.timeout = std::chrono::minutes(4);  // a busy CI machine compiles gemm's kernels slowly
    const auto results = conformance::run(device, std::move(options));
    std::fputs(conformance::summary(device, results).c_str(), stdout);
    std::fflush(stdout);
    if (conformance::count(results, conformance::Outcome::failed) != 0) return 1;
    const std::string edits =
        skip_files.empty() ? "" : conformance::compare_skips(results, skip_files);
    std::fputs(edits.c_str(), stderr);
    oarlock::shutdown();  // so that a fake vendor library can count what is left
    return edits.empty() ? 0 : 1;
  } catch (const oarlock::Error& error) {
    std::fprintf(stderr, "oarlock_conformance: %s\n", error.what());
    return 2;
  }
}
