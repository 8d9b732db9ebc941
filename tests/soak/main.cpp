#include <charconv>
#include <cstdio>

#include "campaigns.hpp"
#include "harness.hpp"

namespace {

bool read_number(const std::string& text, std::uint64_t& number) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc{} && stop == end;
}

}  // namespace

int main(int count, char** values) {
  using namespace oarlock::soak;
  const std::vector<std::string> words(values + 1, values + count);
  std::uint64_t first = 0, programs = 0, stride = 0;
  try {
    if (words.size() == 3 && words[0] == "endings" && read_number(words[1], programs) &&
        read_number(words[2], first)) {
      run_endings(first, programs);  // it forks, so this process starts no thread
      return 0;
    }
    if (words.size() == 3 && words[0] == "new" && read_number(words[2], stride) && stride > 0) {
      run_host_memory(words[1], static_cast<std::int64_t>(stride));  // it forks first
      return 0;
    }
    start_watching();
    if (words.size() == 3 && words[0] == "faults" && read_number(words[2], stride) && stride > 0) {
      run_faults(words[1], static_cast<std::int64_t>(stride));
    } else if (words.size() >= 3 && words[0] == "programs" && read_number(words[1], programs) &&
               read_number(words[2], first)) {
      run_programs(first, programs, {words.begin() + 3, words.end()});
    } else {
      std::fputs(
          "usage: oarlock_soak programs COUNT FIRST_SEED [VENDOR...]\n"
          "       oarlock_soak endings COUNT FIRST_SEED\n"
          "       oarlock_soak new cpu|sim|VENDOR STRIDE\n"
          "       oarlock_soak faults sim|VENDOR STRIDE\n",
          stderr);
      return 2;
    }
  } catch (const oarlock::Error& error) {
    give_up(error.what());
  }
  return 0;
}
