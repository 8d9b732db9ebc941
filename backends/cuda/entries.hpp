#pragma once

#include <oarlock/backend.h>

// Each of these is defined in the file of its name, and fills in that part of the table.
namespace oarlock::backend::cuda {

void add_discovery(OarlockBackend& table);
void add_device(OarlockBackend& table);
void add_memory(OarlockBackend& table);
void add_virtual_memory(OarlockBackend& table);
void add_sharing(OarlockBackend& table);
void add_queues(OarlockBackend& table);
void add_transfers(OarlockBackend& table);
void add_handles(OarlockBackend& table);
void add_gemm(OarlockBackend& table);
void add_program(OarlockBackend& table);
void add_graphs(OarlockBackend& table);
void add_collectives(OarlockBackend& table);

}  // namespace oarlock::backend::cuda
