// Programs, gemm and collectives.
#include "declared.hpp"

namespace oarlock::python {
namespace {

// Each argument is (buffer, whether it is written, part) or (bytes, None).
void launch(const Kernel& kernel, const Stream& stream, const std::vector<std::uint64_t>& extents,
            std::size_t shared_bytes, const nb::list& arguments, nb::handle reads,
            nb::handle writes) {
  const Declared also(reads, writes);
  const SourceLine where = caller();
  std::vector<Access> memory;
  memory.reserve(arguments.size());  // `list` points into it
  std::vector<Bytes> values;
  std::vector<KernelArgument> list;
  for (const nb::handle argument : arguments) {
    if (argument[1].is_none()) {
      list.push_back({nullptr, values.emplace_back(argument[0]).span()});
    } else {
      memory.push_back(
          {nb::cast<View>(argument[0]), nb::cast<bool>(argument[1]), where, part_of(argument[2])});
      list.push_back(KernelArgument::of(memory.back()));
    }
  }
  const LaunchShape shape{{extents.at(0), extents.at(1), extents.at(2)},
                          {extents.at(3), extents.at(4), extents.at(5)},
                          shared_bytes};
  without_lock([&] { stream.launch_with(also.accesses(), kernel, shape, list); });
}

Kernel host_kernel(std::string name, nb::handle body) {
  return Kernel::host(std::move(name), [held = Held(body)](const HostLaunch& launch) {
    held.call([&] {
      const auto& [groups, size, shared_bytes] = launch.shape;
      nb::list addresses;
      for (void* argument : launch.arguments) addresses.append(address_of(argument));
      return nb::make_tuple(nb::make_tuple(groups.x, groups.y, groups.z),
                            nb::make_tuple(size.x, size.y, size.z), shared_bytes, addresses,
                            cpu::ThreadPool(launch.threads));
    });
  });
}

void bind_programs(nb::module_& module) {
  bind_handle<Kernel>(module, "Kernel")
      .def_static("host", host_kernel)
      .def("name", &Kernel::name)
      .def("max_group_size", &Kernel::max_group_size, unlocked)
      .def("launch", launch);
  bind_handle<Program>(module, "Program")
      .def_static(
          "compile",
          [](Device device, std::string_view source, std::vector<std::string> flags) {
            return Program::compile(device, source, {std::move(flags)});
          },
          unlocked)
      .def_static("load",
                  [](Device device, nb::handle binary) {
                    const Bytes bytes(binary);
                    return without_lock([&] { return Program::load(device, bytes.span()); });
                  })
      .def("device", &Program::device)
      .def("kernel", &Program::kernel, unlocked)
      .def("binary", [](const Program& program) {
        return bytes_of(without_lock([&] { return program.binary(); }));
      });
}

void bind_gemm(nb::module_& module) {
  nb::class_<Matrix>(module, "Matrix")
      .def_static("make", [](View data, std::int64_t rows, std::int64_t columns, int type,
                             std::int64_t row_stride, bool transpose, std::int64_t batch,
                             std::int64_t batch_stride) {
        return Matrix{data,       rows,      columns, static_cast<DataType>(type),
                      row_stride, transpose, batch,   batch_stride};
      });
  module.def("gemm", [](const Stream& stream, const Matrix& c, const Matrix& a, const Matrix& b,
                        double alpha, double beta, bool reduced_precision, std::string_view label) {
    without_lock([&, where = caller()] {
      gemm(stream, c, a, b, {alpha, beta, reduced_precision, label}, where);
    });
  });
  module.def(
      "gemm_support",
      [](Device device, int c, int a, int b) {
        return to_string(gemm_support(device, DataType{c}, DataType{a}, DataType{b}));
      },
      unlocked);
  module.def(
      "gemm_provider",
      [](Device device, int c, int a, int b) {
        return gemm_provider(device, DataType{c}, DataType{a}, DataType{b});
      },
      unlocked);
}

template <auto operation>
void reduce(const Communicator& rank, const Stream& stream, View destination, View source, int type,
            int reduction) {
  without_lock([&, where = caller()] {
    (rank.*operation)(stream, destination, source, static_cast<DataType>(type),
                      static_cast<Reduction>(reduction), where);
  });
}

template <auto operation>
void with_peer(const Communicator& rank, const Stream& stream, View data, int peer) {
  without_lock([&, where = caller()] { (rank.*operation)(stream, data, peer, where); });
}

void bind_communicator(nb::module_& module) {
  bind_handle<Communicator>(module, "Communicator")
      .def_static(
          "world",
          [](Device device, Seconds timeout) {
            return Communicator::world(device, {timeout_of(timeout)});
          },
          nb::arg(), nb::arg().none(), unlocked)
      .def_static(
          "local",
          [](const std::vector<Device>& devices, Seconds timeout) {
            return Communicator::local(devices, {timeout_of(timeout)});
          },
          nb::arg(), nb::arg().none(), unlocked)
      .def_static("make_id",
                  [](Device device) {
                    return bytes_of(without_lock([&] { return Communicator::make_id(device); }));
                  })
      .def_static(
          "join",
          [](Device device, nb::handle id, int rank, int size, Seconds timeout) {
            const Bytes bytes(id);
            const Unlocked released;
            return Communicator::join(device, bytes.span(), rank, size, {timeout_of(timeout)});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_static(
          "adopt",
          [](Device device, Address native) {
            return Communicator::adopt(device, pointer_at(native));
          },
          unlocked)
      .def("device", &Communicator::device)
      .def("rank", &Communicator::rank)
      .def("size", &Communicator::size)
      .def("engine", &Communicator::engine)
      .def(
          "native", [](const Communicator& rank) { return address_of(rank.native()); }, unlocked)
      .def("all_reduce", reduce<&Communicator::all_reduce>)
      .def("reduce_scatter", reduce<&Communicator::reduce_scatter>)
      .def("all_gather",
           [](const Communicator& rank, const Stream& stream, View destination, View source) {
             without_lock(
                 [&, where = caller()] { rank.all_gather(stream, destination, source, where); });
           })
      .def("broadcast", with_peer<&Communicator::broadcast>)
      .def("send", with_peer<&Communicator::send>)
      .def("receive", with_peer<&Communicator::receive>)
      .def("exchange",
           [](const Communicator& rank, const Stream& stream, View destination, int from,
              View source, int to) {
             without_lock([&, where = caller()] {
               rank.exchange(stream, destination, from, source, to, where);
             });
           })
      .def("abort", &Communicator::abort, unlocked);
}

}  // namespace

void bind_operations(nb::module_& module) {
  bind_programs(module);
  bind_gemm(module);
  bind_communicator(module);
}

}  // namespace oarlock::python
