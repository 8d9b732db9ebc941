#include "declared.hpp"

namespace oarlock::python {
namespace {

/// While one is open, every call finds its line of Python, so that a graph can name it later.
class RecordingHandle {
 public:
  RecordingHandle(Device device, GraphOptions options)
      : recording_(without_lock([&] { return Recording(device, std::move(options)); })) {
    ++open_recordings;
  }
  RecordingHandle(const RecordingHandle&) = delete;
  RecordingHandle& operator=(const RecordingHandle&) = delete;
  ~RecordingHandle() { close(); }

  [[nodiscard]] Stream stream(int index) const { return recording_.stream(index); }
  Graph finish() {
    Graph graph = without_lock([&] { return recording_.finish(); });
    close();
    return graph;
  }

 private:
  void close() noexcept {
    if (std::exchange(open_, false)) --open_recordings;
  }

  Recording recording_;
  bool open_ = true;
};

}  // namespace

void bind_graphs(nb::module_& module) {
  bind_handle<Graph>(module, "Graph")
      .def("device", &Graph::device)
      .def("info",
           [](const Graph& graph) {
             const GraphInfo info = graph.info();
             return nb::make_tuple(info.operations, info.vendor_graphs, info.memory_bytes);
           })
      .def("dot", &Graph::dot, unlocked)
      .def("replay",
           [](const Graph& graph, const Stream& stream, nb::handle reads, nb::handle writes) {
             const Declared only(reads, writes);
             without_lock([&, where = caller()] { stream.replay(graph, only.accesses(), where); });
           });
  nb::class_<RecordingHandle>(module, "Recording")
      .def(
          "__init__",
          [](RecordingHandle* self, Device device, std::string name, std::optional<Graph> shared,
             bool native, std::optional<Pool> pool, bool free_after_last_use) {
            new (self) RecordingHandle(device, {std::move(name), std::move(shared), native,
                                                std::move(pool), free_after_last_use});
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg())
      .def("stream", &RecordingHandle::stream)
      .def("finish", &RecordingHandle::finish);
}

}  // namespace oarlock::python
