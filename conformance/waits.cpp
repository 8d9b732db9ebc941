// A wait that returns has waited for work that succeeded, and no correct program hangs in one.
#include "tools.hpp"

namespace oarlock::conformance {
namespace {

// Runs `meanwhile` on another thread, from start to end, while `wait` is under way on this one.
std::optional<Error> error_from_wait(Function<void()> wait, Function<void()> meanwhile) {
  bool done = false;
  const InterruptGuard asked_during_a_wait([&] {
    if (!std::exchange(done, true)) on_threads(1, [&](int /*one*/) { meanwhile(); });
    return false;
  });
  return error_from([&] { wait(); });
}

void check_clearing_hides_nothing(const Stream& stream, Function<void()> wait) {
  const Hold hold(stream);
  break_stream(stream);
  const auto error = error_from_wait(std::move(wait), [&] {
    stream.clear_error();
    const Event cleared = stream.record();
    hold.release();
    cleared.synchronize();
  });
  CHECK(error && error->code() == ErrorCode::task_failed);
  stream.synchronize();
}

}  // namespace

PROMISE("waits: a clear_error that comes during a wait hides nothing from it") {
  const Context context(device);
  const Stream stream = context.compute();
  check_clearing_hides_nothing(stream, [&] { stream.synchronize(); });
  check_clearing_hides_nothing(stream, [&] { context.synchronize(); });
  check_clearing_hides_nothing(stream, [&] { device.synchronize(); });
  const Buffer buffer = buffer_of(stream, noise(kib));
  Bytes received(kib);
  check_clearing_hides_nothing(stream, [&] { stream.download(received, buffer); });
}

PROMISE("waits: work that comes during a wait is not waited for, and cannot fail it") {
  const Stream first(device), second(device);
  const Hold hold(first);
  std::optional<Hold> later;
  CHECK(!error_from_wait([&] { device.synchronize(patience); },
                         [&] {
                           break_stream(first);
                           later.emplace(second);
                           hold.release();
                         }));
  CHECK_FAILS(task_failed, first.synchronize());
}

PROMISE("waits: the device's synchronize throws a dropped stream's failure once") {
  for (const bool ended_before : {false, true}) {
    {
      const Stream dropped(device);
      break_stream(dropped);
      if (ended_before) poll_until(dropped, [&] { return dropped.done(); });
    }
    CHECK_FAILS(task_failed, device.synchronize()).naming("boom");
    device.synchronize();
  }
}

PROMISE("waits: a call that needs its own end through reused memory finishes or is a deadlock") {
  const Stream caller(device), owner(device), reuser(device);
  const Pool pool(device);
  const Gate enqueued;
  caller.call({}, [=] {
    enqueued.pass();
    reuser.synchronize();
  });
  owner.wait(caller);
  {
    const Buffer earlier = pool.allocate(owner, mib);
    owner.zero(earlier);
  }
  const Buffer reused = pool.allocate(owner, mib);
  reuser.zero(reused);
  enqueued.open();
  const auto error = error_from(ATTEMPT(caller.synchronize(patience)));
  CHECK(!error || error->code() == ErrorCode::deadlock);
  reuser.synchronize(patience);
}

PROMISE(
    "waits: one thread may upload much behind a collective whose other rank it has yet to call") {
  const std::vector<Communicator> ranks =
      Communicator::local({device, stranger_to(device)}, {patience});
  const Bytes batch(4 * mib, 7);
  std::vector<Stream> streams;
  for (const Communicator& rank : ranks) {
    const Stream& stream = streams.emplace_back(rank.device());
    const Buffer sum = stream.allocate(256), input = stream.allocate(batch.size());
    stream.zero(sum);
    rank.all_reduce(stream, sum, sum, DataType::i32, Reduction::sum);
    for (int part = 0; part < (rank.rank() == 0 ? 18 : 1); ++part) stream.upload(input, batch);
  }
  for (const Stream& stream : streams) stream.synchronize();
}

}  // namespace oarlock::conformance
