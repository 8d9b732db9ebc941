#include "prompts.hpp"

#include <iconv.h>

#include <cstdio>
#include <cstring>
#include <memory>

#include "common/bad_input.hpp"

namespace llama {
namespace {

using examples::require;

std::string contents_of(const std::string& file) {
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> input(std::fopen(file.c_str(), "rb"));
  std::string bytes;
  for (char part[1 << 16]; input && std::feof(input.get()) == 0 && std::ferror(input.get()) == 0;) {
    bytes.append(part, std::fread(part, 1, sizeof part, input.get()));
    require(bytes.size() <= 256 << 20, file + ": it has more than 256 MiB; split it");
  }
  const int error = errno;
  require(input && std::ferror(input.get()) == 0, file + ": " + std::strerror(error));
  return bytes;
}

std::string in_utf8(std::string bytes, const std::string& file) {
  using namespace std::string_view_literals;
  const bool wide = bytes.starts_with("\xff\xfe\0\0"sv) || bytes.starts_with("\0\0\xfe\xff"sv);
  if (!wide && !bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;
  const std::string encoding = wide ? "UTF-32" : "UTF-16";
  std::string text(2 * bytes.size(), '\0');
  char *from = bytes.data(), *to = text.data();
  std::size_t left = bytes.size(), room = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) != -1) {
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
  }
  require(left == 0, file + ": it cannot be read as " + encoding + " from byte " +
                         std::to_string(bytes.size() - left) + " on; save it as UTF-8");
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::vector<Prompt> read_prompts(const std::string& file) {
  const std::string text = in_utf8(contents_of(file), file);
  require(text.find('\0') == std::string::npos,
          file + ": it has zero bytes, as UTF-16 without a byte order mark does; save it as UTF-8");
  std::vector<Prompt> prompts;
  std::string_view rest = text;
  if (rest.ends_with('\x1a')) rest.remove_suffix(1);  // how DOS ends a file
  for (int number = 1; !rest.empty(); ++number) {
    while (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);  // files may have been joined
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (line.find_first_not_of(" \t") != std::string_view::npos) {
      prompts.push_back({std::string(line), file + ", line " + std::to_string(number) + ": "});
    }
    rest.remove_prefix(line.size());
    if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  }
  require(!prompts.empty(), file + ": it has no prompt; write one on each line");
  return prompts;
}

}  // namespace llama
