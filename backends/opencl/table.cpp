#include "opencl/entries.hpp"

namespace oarlock::backend::opencl {

const OarlockBackend* table() {
  static const OarlockBackend filled = [] {
    OarlockBackend table{};
    table.struct_size = sizeof table;
    table.name = "opencl";
    add_discovery(table);
    add_device(table);
    add_memory(table);
    add_queues(table);
    add_transfers(table);
    add_gemm(table);
    add_graphs(table);
    add_program(table);
    return table;
  }();
  return &filled;
}

}  // namespace oarlock::backend::opencl
