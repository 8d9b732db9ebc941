#include "ops/collectives/mpi_link.hpp"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/interrupt.hpp"

namespace oarlock::detail::collectives {

void MpiLink::Waiter::pause(const Message& awaited) {
  using std::chrono::microseconds;
  using std::chrono::milliseconds;
  link_.throw_if_aborted();
  const auto now = base::Deadline::Clock::now();
  if (!start_) start_ = checked_ = now;
  const auto waited = now - *start_;
  if (waited < microseconds(20)) return;
  if (now - *checked_ > milliseconds(1)) {
    checked_ = now;
    if (link_.check_peers(&awaited) != nullptr) return;
    if (base::exiting()) link_.abort(departure(link_.rank()));
    if (base::interrupted()) {
      link_.abort(interruption(link_.rank()));
      base::throw_interrupted("the other ranks");
    }
    // All the waits that make a link share one limit.
    if (call_ == nullptr ? link_.start_deadline.passed()
                         : link_.timeout_ && waited > *link_.timeout_) {
      link_.abort(timed_out(link_.rank(), awaited.peer, *link_.timeout_));
    }
    if (call_ != nullptr && awaited.greeting != 0) link_.look_for_circle(*call_, awaited.peer);
  }
  // MPI moves data only while it is polled, so sleep only once the peer is clearly elsewhere.
  if (waited < milliseconds(10)) return static_cast<void>(::sched_yield());
  std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 128, microseconds(500)));
}

MpiLink::MpiLink(const Launcher& launcher, Timeout timeout)
    : start_deadline(timeout),
      mpi_(Mpi::started(launcher, timeout)),
      timeout_(timeout),
      peers_(mpi_.world.size) {
  std::unique_lock lock(mpi_.mutex);
  serial_ = mpi_.add(*this);
  lock.unlock();
  try {
    for (Waiter waiter(*this, nullptr);; waiter.pause({})) {
      const Mpi::Lock held(mpi_.mutex);
      int ready = 0;
      mpi_.call(&OarlockMpi::is_ready, &ready);
      mpi_.ready = ready != 0;
      if (mpi_.ready) break;
    }
    find_neighbours();
  } catch (...) {
    leave();
    throw;
  }
}

MpiLink::~MpiLink() {
  if (!mpi_.inherited()) leave();
}

int MpiLink::rank() const noexcept { return mpi_.world.rank; }
int MpiLink::size() const noexcept { return mpi_.world.size; }
bool MpiLink::thread_safe() const noexcept { return mpi_.world.thread_safe != 0; }

int MpiLink::tag(Channel channel) const noexcept {
  return Mpi::notice_tag + 1 + static_cast<int>(serial_) * Mpi::channel_count +
         static_cast<int>(channel);
}

void MpiLink::send(Message& message, const void* data, std::size_t bytes, int peer,
                   Channel channel) {
  const Mpi::Lock lock(mpi_.mutex);
  OarlockMpiRequest request = 0;
  mpi_.call(&OarlockMpi::send, data, static_cast<int>(bytes), peer, tag(channel), &request);
  message = {request, true, false, peer};
  // Notices would pile up at a rank that never has to wait.
  if (channel == Channel::greeting && ++peers_[peer].greetings_sent % 256 == 0) mpi_.take_notices();
}

void MpiLink::receive(Message& message, void* data, std::size_t capacity, int peer,
                      Channel channel) {
  const Mpi::Lock lock(mpi_.mutex);
  OarlockMpiRequest request = 0;
  mpi_.call(&OarlockMpi::receive, data, static_cast<int>(capacity), peer, tag(channel), &request);
  message = {request, true, true, peer,
             channel == Channel::greeting ? ++peers_[peer].greetings_awaited : 0};
}

bool MpiLink::test(Message& message) {
  if (!message.pending) return true;
  const Mpi::Lock lock(mpi_.mutex);
  int done = 0;
  mpi_.call(&OarlockMpi::test, &message.request, &done);
  message.pending = done == 0;
  return done != 0;
}

void MpiLink::wait(Message& message, const Call* call) {
  for (Waiter waiter(*this, call); !test(message);) waiter.pause(message);
}

bool MpiLink::abandon(std::span<Message> messages) noexcept {
  const Mpi::Lock lock(mpi_.mutex);
  bool released = true;
  for (Message& message : messages) {
    if (!std::exchange(message.pending, false)) continue;
    released &= !mpi_.finalized && mpi_.plugin.abandon(&message.request, message.receiving) != 0;
  }
  return released;
}

std::vector<std::string> MpiLink::all_gather(std::string_view text, std::size_t capacity) {
  const auto ranks = static_cast<std::size_t>(size());
  std::uint32_t length = std::min(text.size(), capacity);
  const std::size_t stride = sizeof length + capacity;
  const auto memory = std::make_shared<std::vector<char>>(ranks * stride);
  const auto slot = [&](std::size_t owner) { return memory->data() + owner * stride; };
  std::memcpy(slot(rank()), &length, sizeof length);
  text.copy(slot(rank()) + sizeof length, length);

  std::vector<Message> messages(2 * ranks);
  try {
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank()) continue;
      receive(messages[peer], slot(peer), stride, peer, Channel::greeting);
      send(messages[ranks + peer], slot(rank()), sizeof length + length, peer, Channel::greeting);
    }
    for (Message& message : messages) wait(message, nullptr);
  } catch (...) {
    if (!abandon(messages)) keep_for_mpi(memory);
    throw;
  }
  std::vector<std::string> texts;
  for (std::size_t owner = 0; owner < ranks; ++owner) {
    std::memcpy(&length, slot(owner), sizeof length);
    texts.emplace_back(slot(owner) + sizeof length, length);
  }
  return texts;
}

void keep_for_mpi(std::shared_ptr<void> memory) noexcept {
  struct Kept {
    std::shared_ptr<void> memory;
    Kept* earlier = nullptr;
  };
  static std::atomic<Kept*> latest{nullptr};
  auto* kept = new (std::nothrow) Kept{std::move(memory)};
  if (kept != nullptr) kept->earlier = latest.exchange(kept);
}

}  // namespace oarlock::detail::collectives
