#include "declared.hpp"

namespace oarlock::python {

Declared::Declared(nb::handle reads, nb::handle writes) {
  const SourceLine where = caller();
  for (const bool write : {false, true}) {
    for (const nb::handle buffer : write ? writes : reads) {
      if (!nb::isinstance<Memory>(buffer)) throw nb::type_error("reads and writes list Buffers");
      const auto& memory = nb::cast<const Memory&>(buffer);
      accesses_.push_back({memory.view, write, where});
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
