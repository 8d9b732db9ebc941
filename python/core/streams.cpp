#include <array>
#include <atomic>
#include <cstring>

#include "declared.hpp"

namespace oarlock::python {
namespace {

// Python may keep it after the task has ended.
struct TaskHandle {
  std::shared_ptr<std::atomic<Task*>> current;
  std::shared_ptr<const Declared> declared;

  [[nodiscard]] Task& task() const {
    if (Task* task = *current) return *task;
    throw Error(ErrorCode::invalid_argument, "a Task is valid only until its function returns");
  }
};

void run_task(const Held& work, const std::shared_ptr<const Declared>& declared, Task& task) {
  const Running running(declared.get(), Running::As::task);
  const TaskHandle handle{std::make_shared<std::atomic<Task*>>(&task), declared};
  const std::unique_ptr<std::atomic<Task*>, void (*)(std::atomic<Task*>*)> ending(
      handle.current.get(), [](std::atomic<Task*>* current) { *current = nullptr; });
  work.call([&] { return nb::make_tuple(TaskHandle(handle)); });
}

template <std::size_t size>
void fill_with(const Stream& stream, View destination, const std::byte* bytes, SourceLine where) {
  std::array<std::byte, size> pattern{};
  std::memcpy(pattern.data(), bytes, size);
  stream.fill(destination, pattern, where);
}

void fill(const Stream& stream, View destination, const nb::bytes& pattern) {
  const std::span bytes(static_cast<const std::byte*>(pattern.data()), pattern.size());
  const SourceLine where = caller();
  const Unlocked released;
  if (bytes.size() == 1) return fill_with<1>(stream, destination, bytes.data(), where);
  if (bytes.size() == 2) return fill_with<2>(stream, destination, bytes.data(), where);
  if (bytes.size() == 4) return fill_with<4>(stream, destination, bytes.data(), where);
  if (bytes.size() == 8) return fill_with<8>(stream, destination, bytes.data(), where);
  throw Error(ErrorCode::invalid_argument,
              "fill: a pattern has 1, 2, 4 or 8 bytes, not " + std::to_string(bytes.size()));
}

void bind_transfers(nb::class_<Stream>& type) {
  type.def("copy",
           [](const Stream& stream, View destination, View source) {
             without_lock([&, where = caller()] { stream.copy(destination, source, where); });
           })
      .def("copy_rows",
           [](const Stream& stream, View destination, View source, std::size_t count,
              std::size_t bytes, std::size_t to_pitch, std::size_t from_pitch) {
             without_lock([&, where = caller()] {
               stream.copy(destination, source, Rows{count, bytes, to_pitch, from_pitch}, where);
             });
           })
      .def("zero",
           [](const Stream& stream, View destination) {
             without_lock([&, where = caller()] { stream.zero(destination, where); });
           })
      .def("fill", fill)
      .def("upload",
           [](const Stream& stream, View destination, nb::handle source) {
             const Bytes bytes(source);
             without_lock(
                 [&, where = caller()] { stream.upload(destination, bytes.span(), where); });
           })
      .def("download", [](const Stream& stream, nb::handle destination, View source) {
        const Bytes bytes(destination, /*writable=*/true);
        without_lock([&, where = caller()] { stream.download(bytes.span(), source, where); });
      });
}

void bind_user_code(nb::module_& module, nb::class_<Stream>& type) {
  nb::class_<TaskHandle>(module, "Task")
      .def("device", [](const TaskHandle& handle) { return handle.task().device(); })
      .def("native_stream",
           [](const TaskHandle& handle) { return address_of(handle.task().native_stream()); })
      .def(
          "handle",
          [](const TaskHandle& handle, std::string_view library) {
            return address_of(handle.task().handle(library));
          },
          unlocked)
      .def("data",
           [](const TaskHandle& handle, View view) { return address_of(handle.task().data(view)); })
      .def("only_reads", [](const TaskHandle& handle,
                            const Memory& memory) { return handle.declared->only_reads(memory); })
      .def("native_of",
           [](const TaskHandle& handle, View view) {
             const Task& task = handle.task();
             return nb::make_tuple(address_of(task.native_memory(view)), task.native_offset(view));
           })
      .def("workspace",
           [](const TaskHandle& handle, Memory& memory, std::size_t bytes) {
             memory.view = without_lock([&] { return handle.task().workspace(bytes); });
           })
      .def("threads", [](const TaskHandle& handle) { return handle.task().threads(); });

  const auto as_task = [](auto method) {
    return [method](const Stream& stream, nb::handle work, nb::handle reads, nb::handle writes,
                    std::string_view label) {
      const auto declared = std::make_shared<const Declared>(reads, writes);
      Function<void(Task&)> body = [held = Held(work), declared](Task& task) {
        run_task(held, declared, task);
      };
      without_lock([&, where = caller()] {
        (stream.*method)(declared->accesses(), std::move(body), label, where);
      });
    };
  };
  type.def("submit", as_task(&Stream::submit))
      .def("run", as_task(&Stream::run))
      .def("call", [](const Stream& stream, nb::handle callback, nb::handle reads,
                      nb::handle writes, std::string_view label) {
        const auto declared = std::make_shared<const Declared>(reads, writes);
        Function<void()> body = [held = Held(callback), declared] {
          const Running running(declared.get(), Running::As::task);
          held.call();
        };
        without_lock([&, where = caller()] {
          stream.call(declared->accesses(), std::move(body), label, where);
        });
      });
}

void bind_event(nb::module_& module) {
  bind_handle<Event>(module, "Event")
      .def(nb::init<>())
      .def("done", &Event::done, unlocked)
      .def("synchronize", synchronize<Event>, nb::arg().none())
      .def("then",
           [](const Event& event, nb::handle callback) {
             Function<void(const Error*)> body = [held = Held(callback)](const Error* error) {
               held.notify([&] {
                 return nb::make_tuple(error != nullptr ? exception_for(*error) : nb::none());
               });
             };
             without_lock([&] { event.then(std::move(body)); });
           })
      .def(
          "since",
          [](const Event& end, const Event& start) {
            return std::chrono::duration<double>(end.since(start)).count();
          },
          unlocked);
}

void bind_context(nb::module_& module) {
  bind_handle<Context>(module, "Context")
      .def_static(
          "make",
          [](Device device, int compute, int transfer, std::string_view name, int priority,
             std::optional<cpu::ThreadPool> threads) {
            return Context(
                device, {compute,
                         transfer,
                         {std::string(name), static_cast<Priority>(priority), std::move(threads)}});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), unlocked)
      .def(nb::init<std::vector<Stream>, std::vector<Stream>>(), unlocked)
      .def("compute_streams", &Context::compute_streams)
      .def("transfer_streams", &Context::transfer_streams)
      .def("wait", &Context::wait, unlocked)
      .def("join", &Context::join, unlocked)
      .def("synchronize", synchronize<Context>, nb::arg().none())
      .def("communicator", &Context::communicator, unlocked)
      .def("set_communicator", &Context::set_communicator, nb::arg().none(), unlocked);
  nb::class_<ContextGuard>(module, "ContextGuard").def(nb::init<Context>());
  module.def("current_context", current_context, unlocked);
  module.def("set_default_context", set_default_context, unlocked);
}

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<Stream> type = bind_handle<Stream>(module, "Stream");
  type.def_static(
          "make",
          [](Device device, std::string_view name, int priority,
             std::optional<cpu::ThreadPool> threads) {
            return Stream(device,
                          {std::string(name), static_cast<Priority>(priority), std::move(threads)});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), unlocked)
      .def_static(
          "adopt",
          [](Device device, Address native, std::string_view name, nb::handle owner) {
            Function<void()> release;
            if (!owner.is_none()) release = [held = Held(owner)] {};
            const Unlocked released;
            return Stream::adopt(device, pointer_at(native), {.name = std::string(name)},
                                 std::move(release));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("device", &Stream::device)
      .def("id", &Stream::id)
      .def("options",
           [](const Stream& stream) {
             return nb::make_tuple(stream.options().name,
                                   static_cast<int>(stream.options().priority),
                                   stream.options().threads);
           })
      .def(
          "native", [](const Stream& stream) { return address_of(stream.native()); }, unlocked)
      .def(
          "set_handle",
          [](const Stream& stream, std::string_view library, Address handle) {
            stream.set_handle(library, pointer_at(handle));
          },
          unlocked)
      .def(
          "record", [](const Stream& stream, bool timing) { return stream.record({timing}); },
          unlocked)
      .def(
          "wait", [](const Stream& stream, const Event& event) { stream.wait(event); }, unlocked)
      .def(
          "wait", [](const Stream& stream, const Stream& other) { stream.wait(other); }, unlocked)
      .def("done", &Stream::done, unlocked)
      .def("synchronize", synchronize<Stream>, nb::arg().none())
      .def("clear_error", &Stream::clear_error, unlocked);
  bind_transfers(type);
  bind_user_code(module, type);
  bind_event(module);
  bind_context(module);
}

}  // namespace oarlock::python
