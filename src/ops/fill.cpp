#include <oarlock/stream.hpp>

#include "command/work.hpp"
#include "ops/host_memory.hpp"
#include "ops/transfer.hpp"

namespace oarlock {
namespace detail {
namespace {

class FillCommand final : public Command {
 public:
  FillCommand(Location destination, std::uint64_t bytes, Pattern pattern)
      : Command(Role::work), destination_(destination), bytes_(bytes), pattern_(pattern) {}

  std::string_view name() const noexcept override { return "fill"; }

  Step issue(Work& work) const override {
    if (destination_.on_host()) {
      if (!work.is_quick(bytes_)) return Step::needs_host;
      run(work);
      return Step::finished;
    }
    const bool own = work.queue() != nullptr && &destination_.owner() == &work.stream.session();
    return own && fill_by_vendor(work) ? Step::queued : Step::needs_host;
  }

  void run(Work& work) const override {
    if (destination_.on_host()) {
      return fill_on_host(work.stream, destination_.address(), bytes_, pattern_);
    }
    if (fill_by_vendor(work)) return;
    const std::uint64_t size = std::min<std::uint64_t>(bytes_, chunk_bytes);
    const Chunk chunk(work, size);
    fill_on_host(work.stream, chunk.location.address(), size, pattern_);
    for (std::uint64_t done = 0; done < bytes_; done += size) {
      write_to_device(destination_ + done, chunk.location.address(), std::min(size, bytes_ - done));
    }
  }

  EntryPtr relocated(const Relocation& moved) const override {
    return one_shot<FillCommand>(moved(destination_), bytes_, pattern_);
  }
  std::optional<OarlockWorkKind> queued_as(Session& session) const override {
    const bool own = !destination_.on_host() && &destination_.owner() == &session;
    if (!own || !session.device.has(Feature::fill)) return std::nullopt;
    return OARLOCK_WORK_FILL;
  }

 private:
  bool fill_by_vendor(Work& work) const {
    Session& owner = destination_.owner();
    if (!owner.device.has(Feature::fill)) return false;
    for (std::uint64_t done = 0, part = 0; done < bytes_; done += part) {
      part = std::min(transfer_limit(owner), bytes_ - done);
      const OarlockMemory memory = (destination_ + done).for_backend(owner.device.backend);
      if (!owner.driver.try_call(&OarlockBackend::fill, work.for_backend(owner), &memory, part,
                                 static_cast<const void*>(pattern_.repeated.data()),
                                 pattern_.bytes)) {
        return false;
      }
      work.note_queued();
    }
    return true;
  }

  Location destination_;
  std::uint64_t bytes_;
  Pattern pattern_;
};

}  // namespace
}  // namespace detail

void Stream::zero(View destination, SourceLine where) const {
  fill(destination, std::byte{}, where);
}

void Stream::fill_bytes(View destination, const void* pattern, std::size_t bytes,
                        SourceLine where) const {
  detail::Sink& stream = detail::Sink::of(*this);
  if (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8) {
    base::fail(ErrorCode::invalid_argument, "a fill's pattern has 1, 2, 4 or 8 bytes, not {}",
               bytes);
  }
  detail::Claims claims(stream);
  const detail::Claim& claim = claims.add({destination, true, where}, "fill");
  if ((claim.size() & (bytes - 1)) != 0) {
    base::fail(
        ErrorCode::invalid_argument,
        "a pattern of {} bytes does not divide the fill's {} bytes; slice the view to a multiple",
        bytes, claim.size());
  }
  if (!claim.location.on_host()) check_reachable(stream, claim, detail::Reach::library);
  if (claim.size() == 0) return;
  const detail::Pattern repeated(pattern, static_cast<std::uint32_t>(bytes));
  stream.enqueue(detail::one_shot<detail::FillCommand>(claim.location, claim.size(), repeated),
                 &claims);
}

}  // namespace oarlock
