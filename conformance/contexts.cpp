#include "tools.hpp"

namespace oarlock::conformance {

PROMISE("context: it has as many distinct streams as were asked for") {
  const Context context(
      device,
      {.compute_streams = 2, .transfer_streams = 3, .streams = {.priority = Priority::low}});
  CHECK(context.device() == device);
  CHECK(context.compute_streams() == std::vector{context.compute(), context.compute(1)});
  CHECK(context.transfer_streams() ==
        std::vector{context.transfer(), context.transfer(1), context.transfer(2)});
  CHECK(context.compute(0) != context.compute(1) && context.compute(0) != context.transfer(0));
  CHECK(context.transfer(2).options().priority == Priority::low);
}

PROMISE("context: it may be made of given streams") {
  const Stream compute(device), transfer(device);
  const Context context({compute}, {transfer});
  CHECK(context.compute() == compute && context.transfer() == transfer);
}

PROMISE("context: wait makes every stream wait") {
  const Context context(device);
  const Stream producer(device);
  const Trail trail;
  const Hold hold(producer);
  producer.call({}, trail.call("input "));
  context.wait(producer.record());
  for (const Stream& stream : {context.compute(), context.transfer(0), context.transfer(1)}) {
    stream.call({}, trail.call("x"));
  }
  CHECK_FAILS(timeout, context.synchronize(a_moment));
  hold.release();
  context.synchronize();
  CHECK_EQ(trail.text(), "input xxx");
}

PROMISE("context: join follows every stream") {
  const Context context(device, {.compute_streams = 2, .transfer_streams = 1});
  for (const Stream& slow : {context.compute(0), context.compute(1), context.transfer()}) {
    const Hold hold(slow);
    const Event joined = context.join();
    CHECK_FAILS(timeout, joined.synchronize(a_moment));
    CHECK(!context.compute().done());
    hold.release();
    joined.synchronize();
  }
}

PROMISE("context: synchronize waits for every stream before it throws a failure") {
  const Context context(device);
  const Trail trail;
  break_stream(context.compute());
  const Hold hold(context.transfer(1), a_moment);
  context.transfer(1).call({}, trail.call("ran"));
  CHECK_FAILS(task_failed, context.synchronize());
  CHECK_EQ(trail.text(), "ran");
}

PROMISE("context: all threads share the device's default one, which can be replaced") {
  const Context original = current_context(device), replacement(device);
  on_threads(2, [&](int) { CHECK(current_context(device) == original); });
  set_default_context(replacement);
  on_threads(2, [&](int) { CHECK(current_context(device) == replacement); });
  set_default_context(original);
}

PROMISE("context: guards nest, and bind one thread and one device") {
  const Context original = current_context(device), outer(device), inner(device);
  {
    const ContextGuard outer_guard(outer);
    {
      const ContextGuard inner_guard(inner);
      const ContextGuard foreign_guard{Context(stranger_to(device))};
      CHECK(current_context(device) == inner);
      on_threads(1, [&](int) { CHECK(current_context(device) == original); });
    }
    CHECK(current_context(device) == outer);
  }
  CHECK(current_context(device) == original);
}

}  // namespace oarlock::conformance
