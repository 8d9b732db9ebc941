#include "expected_skips.hpp"

#include <fstream>
#include <map>

namespace oarlock::conformance {

std::string compare_skips(const std::vector<Result>& results,
                          const std::vector<std::string>& files) {
  std::string edits;
  const auto edit = [&](const std::string& why, const char* what, const std::string& file,
                        const std::string& line) {
    edits += why + what + file + ":\n" + line + "\n\n";
  };
  std::map<std::string, std::string> file_of;
  for (const std::string& file : files) {
    std::ifstream lines(file);
    if (!lines) edits += "Cannot read " + file + "\n\n";
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty() && line[0] != '#') file_of[line] = file;
    }
  }
  for (const Result& result : results) {
    const auto listed = file_of.extract(result.name);
    if (result.outcome == Outcome::skipped && !listed) {
      edit("A promise skips, because " + result.detail + ". If that is right,",
           " add this line to ", files.at(0), result.name);
    } else if (result.outcome != Outcome::skipped && listed) {
      edit("A promise no longer skips;", " remove this line from ", listed.mapped(), result.name);
    }
  }
  for (const auto& [name, file] : file_of) {
    edit("No promise has this name;", " remove this line from ", file, name);
  }
  return edits;
}

}  // namespace oarlock::conformance
