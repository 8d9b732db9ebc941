#include "output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace oarlock::cli {

Output::Output(bool exclusive) {
  if (!exclusive) return;
  file_ = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
  const int others =
      fcntl(STDERR_FILENO, F_GETFD) >= 0 ? STDERR_FILENO : open("/dev/null", O_WRONLY);
  dup2(others, STDOUT_FILENO);
}

bool Output::write(std::string_view text) const {
  if (file_ == nullptr) {
    errno = EBADF;
  } else {
    std::fwrite(text.data(), 1, text.size(), file_);
    if (std::fflush(file_) == 0 && std::ferror(file_) == 0) return true;
  }
  std::perror("oarlock: cannot write the output");
  return false;
}

}  // namespace oarlock::cli
