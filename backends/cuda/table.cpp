#include <initializer_list>

#include "cuda/entries.hpp"

namespace oarlock::backend::cuda {

const OarlockBackend* table() {
  static constexpr const char* aliases[] = {"gpu", nullptr};
  static const OarlockBackend filled = [] {
    OarlockBackend table{};
    table.struct_size = sizeof table;
    table.name = "cuda";
    table.aliases = aliases;
    table.selection_variable = "FLAGS_selected_gpus";
    for (const auto add :
         {add_discovery, add_device, add_memory, add_virtual_memory, add_sharing, add_queues,
          add_transfers, add_handles, add_gemm, add_program, add_graphs, add_collectives}) {
      add(table);
    }
    return table;
  }();
  return &filled;
}

}  // namespace oarlock::backend::cuda
