// Parts of a buffer, and the trace's ranges.
#include <cstring>

#include "declared.hpp"

namespace oarlock::python {
namespace {

// The bytes of an array need not be aligned.
template <class Item>
std::vector<Item> items_of(nb::handle array) {
  const Bytes bytes(array);
  std::vector<Item> items(bytes.span().size() / sizeof(Item));
  if (!items.empty()) {
    std::memcpy(static_cast<void*>(items.data()), bytes.span().data(), items.size() * sizeof(Item));
  }
  return items;
}

struct BoundPart {
  Part part;
};

struct OpenRange {
  std::unique_ptr<TraceRange> range;
};

}  // namespace

Part part_of(nb::handle part) {
  if (part.is_none()) return {};
  const nb::object handle = nb::getattr(part, "_handle", nb::none());
  if (!nb::isinstance<BoundPart>(handle)) throw nb::type_error("a part is Blocks or Strided");
  return nb::cast<const BoundPart&>(handle).part;
}

void bind_parts(nb::module_& module) {
  nb::class_<BoundPart>(module, "Part")
      .def_static("blocks",
                  [](std::size_t bytes, nb::handle indices, std::size_t pitch) {
                    return BoundPart{Blocks(bytes, items_of<std::int32_t>(indices), pitch)};
                  })
      .def_static("strided", [](std::size_t count, std::size_t bytes, std::size_t pitch) {
        return BoundPart{Strided{count, bytes, pitch}};
      });
  module.def("copy_pieces", [](const Stream& stream, View destination, View source,
                               nb::handle numbers) {
    static_assert(sizeof(Piece) == 3 * sizeof(std::uint64_t));
    const std::vector<Piece> pieces = items_of<Piece>(numbers);
    without_lock([&, where = caller()] { stream.copy_pieces(destination, source, pieces, where); });
  });
  nb::class_<OpenRange>(module, "OpenRange").def("end", [](OpenRange& open) {
    open.range.reset();
  });
  module.def(
      "begin_range",
      [](std::string_view name) { return OpenRange{std::make_unique<TraceRange>(name)}; },
      unlocked);
}

}  // namespace oarlock::python
