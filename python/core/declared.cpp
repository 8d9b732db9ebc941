#include "declared.hpp"

namespace oarlock::python {

Declared::Declared(nb::handle reads, nb::handle writes) {
  const SourceLine where = caller();
  for (const bool write : {false, true}) {
    for (const nb::handle item : write ? writes : reads) {
      const bool pair = PyTuple_Check(item.ptr()) && nb::len(item) == 2;
      const nb::handle buffer = pair ? PyTuple_GetItem(item.ptr(), 0) : item.ptr();
      if (!nb::isinstance<Memory>(buffer)) {
        throw nb::type_error("reads and writes list Buffers, or pairs of a Buffer and a part");
      }
      const auto& memory = nb::cast<const Memory&>(buffer);
      accesses_.push_back(
          {memory.view, write, where, pair ? part_of(PyTuple_GetItem(item.ptr(), 1)) : Part()});
      places_.push_back({memory.owner, memory.offset});
    }
  }
}

bool Declared::only_reads(const Memory& memory) const {
  const std::size_t begin = memory.offset, end = begin + memory.view.size();
  bool read = false;
  for (std::size_t index = 0; memory.owner && index < places_.size(); ++index) {
    const auto& [owner, first] = places_[index];
    if (owner.owner_before(memory.owner) || memory.owner.owner_before(owner)) continue;
    const std::size_t last = first + accesses_[index].view.size();
    if (!accesses_[index].write) {
      read |= first < end && begin < last;
    } else if (first <= begin && end <= last) {
      return false;
    }
  }
  return read;
}

}  // namespace oarlock::python
