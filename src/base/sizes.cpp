#include "base/sizes.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/format.hpp"
#include "base/text.hpp"

namespace oarlock {
namespace {

std::optional<std::uint64_t> unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const std::size_t power = std::string_view("kmgtpe").find(unit[0]);
  const std::string_view suffix = unit.substr(1);
  const bool binary = suffix.empty() || suffix == "i" || suffix == "ib";
  if (power == std::string_view::npos || (!binary && suffix != "b")) return std::nullopt;
  std::uint64_t bytes = 1;
  for (std::size_t step = 0; step <= power; ++step) bytes *= binary ? 1024 : 1000;
  return bytes;
}

// floor(0.digits * whole), exactly. Each step is (digit * whole + carry) / 10, without overflow.
std::uint64_t fraction_of(std::string_view digits, std::uint64_t whole) {
  std::uint64_t carry = 0;
  for (std::size_t index = digits.size(); index-- > 0;) {
    const auto digit = static_cast<std::uint64_t>(digits[index] - '0');
    carry = digit * (whole / 10) + carry / 10 + (digit * (whole % 10) + carry % 10) / 10;
  }
  return carry;
}

bool all_zeros(std::string_view digits) {
  return digits.find_first_not_of('0') == std::string_view::npos;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

/// The digits before and after a point.
std::pair<std::string_view, std::string_view> take_decimal(std::string_view& text) {
  const std::string_view whole = take_digits(text);
  if (!text.starts_with('.')) return {whole, {}};
  text.remove_prefix(1);
  return {whole, take_digits(text)};
}

}  // namespace

std::optional<base::Share> base::Share::parse(std::string_view text) {
  const auto [whole, fraction] = take_decimal(text);
  std::uint64_t shift = 0;  // of the point, to the left
  if (trim(text) == "%") {
    shift = 2;
  } else if (text.starts_with("e-") || text.starts_with("E-")) {
    shift = parse_unsigned(text.substr(2)).value_or(UINT64_MAX);
  } else if (!text.empty()) {
    return std::nullopt;
  }
  if ((whole.empty() && fraction.empty()) || shift > 400) return std::nullopt;
  const std::string digits = std::string(shift + 1, '0').append(whole).append(fraction);
  const auto units = parse_unsigned(std::string_view(digits).substr(0, whole.size() + 1));
  Share share;
  share.all_ = units == 1U;
  share.digits_ = digits.substr(whole.size() + 1);
  if (units == 0U || (share.all_ && all_zeros(share.digits_))) return share;
  return std::nullopt;
}

bool base::Share::is_zero() const { return !all_ && all_zeros(digits_); }

std::uint64_t base::Share::of(std::uint64_t whole) const {
  return all_ ? whole : fraction_of(digits_, whole);
}

std::uint64_t parse_bytes(std::string_view text) {
  std::string_view rest = base::unquote(text);
  const auto [whole, fraction] = take_decimal(rest);
  const auto unit = unit_bytes(base::lower(base::trim(rest)));
  if ((whole.empty() && fraction.empty()) || !unit) {
    base::fail(ErrorCode::invalid_argument,
               "{} is not a size; write one like 512, 64k, 1.5GiB or 2GB", base::quoted(text));
  }
  const auto count = whole.empty() ? 0 : base::parse_unsigned(whole);
  std::uint64_t bytes = 0;
  if (!count || __builtin_mul_overflow(*count, *unit, &bytes) ||
      __builtin_add_overflow(bytes, fraction_of(fraction, *unit), &bytes)) {
    base::fail(ErrorCode::invalid_argument, "{} is too large; a size must be under 16 EiB",
               base::quoted(text));
  }
  if (!all_zeros(fraction) && (*unit == 1 || bytes == 0)) {
    base::fail(ErrorCode::invalid_argument,
               "{} is not a whole number of bytes; write a size like 512, 64k or 1.5GiB",
               base::quoted(text));
  }
  // "1.000" is a thousand in much of the world.
  if (*unit == 1 && fraction.size() == 3 && bytes != 0 && whole.size() <= 3) {
    base::fail(ErrorCode::invalid_argument, "{0} could be {1} or {1}000 bytes; leave out the point",
               base::quoted(text), bytes);
  }
  return bytes;
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1023.995; ++unit) value /= 1024;
  std::string number = base::format("{:.2f}", value);
  number.erase(number.find_last_not_of('0') + 1);
  if (number.ends_with('.')) number.pop_back();
  return number + " " + units[unit];
}

}  // namespace oarlock
