// The part of `oarlock replay`'s report that describes the file.
#pragma once

#include <string>

#include "json.hpp"
#include "replay/recording.hpp"

namespace oarlock::cli {

/// Whole lines; none for a trace of our own.
[[nodiscard]] std::string origin_text(const replay::Origin& origin);
[[nodiscard]] Json origin_json(const replay::Origin& origin);

}  // namespace oarlock::cli
