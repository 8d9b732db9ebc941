#include "replay/lines.hpp"

#include <algorithm>
#include <utility>

namespace oarlock::replay {

bool Lines::append_next(std::string& line) {
  constexpr std::size_t longest = 1 << 20;
  const std::size_t start = line.size();
  bool ended = false;
  while (!ended) {
    const std::string_view rest = peek();
    if (rest.empty()) break;
    if (std::exchange(after_return_, false) && rest.front() == '\n') {
      skip(1);
      continue;
    }
    const auto* end =
        std::find_if(rest.begin(), rest.end(), [](char c) { return c == '\n' || c == '\r'; });
    line.append(rest.begin(), end);
    if (line.size() > longest) fail(number_ + 1, "the row is over 1 MiB long; is this a trace?");
    ended = end != rest.end();
    after_return_ = ended && *end == '\r';
    skip(end - rest.begin() + (ended ? 1 : 0));
  }
  if (!ended && line.size() == start) return false;
  // A byte-order mark can start any line of files that were joined.
  if (line.compare(start, 3, "\xEF\xBB\xBF") == 0) line.erase(start, 3);
  ++number_;
  return true;
}

}  // namespace oarlock::replay
