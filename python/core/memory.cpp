#include <algorithm>

#include "declared.hpp"

namespace oarlock::python {
namespace {

void own(Memory& memory, Buffer buffer) {
  memory.owner = std::make_shared<Buffer>(std::move(buffer));
  memory.view = *memory.owner;
}

void* host_address(View view, bool write) {
  const SourceLine where = caller();
  const Unlocked released;
  if (write) return view.host<std::byte>(where).data();
  return const_cast<std::byte*>(view.host<const std::byte>(where).data());
}

// What an exported Py_buffer points into.
struct Export {
  std::shared_ptr<Buffer> owner;
  std::string format;
  std::vector<Py_ssize_t> shape, strides;
};

// Buffer._layout gives the address, whether it is read-only, the format, the size of an element,
// the shape and the strides.
int get_buffer(PyObject* self, Py_buffer* out, int flags) noexcept {
  out->obj = nullptr;
  try {
    const Memory memory = nb::cast<const Memory&>(nb::handle(self));
    const nb::object layout = nb::handle(self).attr("_layout")((flags & PyBUF_WRITABLE) != 0);
    auto kept = std::make_unique<Export>(Export{memory.owner, nb::cast<std::string>(layout[2]),
                                                nb::cast<std::vector<Py_ssize_t>>(layout[4]),
                                                nb::cast<std::vector<Py_ssize_t>>(layout[5])});
    if ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS &&
        std::ranges::count_if(kept->shape, [](Py_ssize_t extent) { return extent > 1; }) > 1) {
      throw std::runtime_error("a Buffer is in C order, not in Fortran order");
    }
    const auto item_size = nb::cast<Py_ssize_t>(layout[3]);
    if (PyBuffer_FillInfo(out, self, pointer_at(nb::cast<Address>(layout[0])),
                          static_cast<Py_ssize_t>(memory.view.size()), nb::cast<bool>(layout[1]),
                          flags) != 0) {
      return -1;
    }
    if ((flags & PyBUF_ND) == PyBUF_ND) {
      out->itemsize = item_size;
      out->ndim = static_cast<int>(kept->shape.size());
      out->shape = kept->shape.data();
      if (out->format != nullptr) out->format = kept->format.data();
      if (out->strides != nullptr) out->strides = kept->strides.data();
    }
    out->internal = kept.release();
    return 0;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
  }
  return -1;
}

void release_buffer(PyObject* /*self*/, Py_buffer* buffer) noexcept {
  delete static_cast<Export*>(buffer->internal);
}

// It makes the instance of `type`, the package's Buffer, since calling the class costs far more.
nb::object allocate(nb::handle type, const Stream& stream, std::size_t bytes, std::size_t alignment,
                    std::string_view label, bool host, bool wait, bool shareable) {
  nb::object buffer = nb::inst_alloc(type);
  Memory& memory = *new (nb::inst_ptr<Memory>(buffer)) Memory;
  nb::inst_mark_ready(buffer);
  own(memory, without_lock([&] {
        const AllocateOptions options{
            .alignment = alignment, .label = label, .wait = wait, .shareable = shareable};
        return host ? stream.allocate_host(bytes, options) : stream.allocate(bytes, options);
      }));
  return buffer;
}

void adopt(Memory& memory, const Stream& stream, Address address, std::size_t bytes, int kind,
           bool read_only, std::string_view label, nb::handle owner, bool pin) {
  AdoptOptions options{static_cast<MemoryKind>(kind), [held = Held(owner)] {}, label, pin};
  own(memory, without_lock([&] {
        void* data = pointer_at(address);
        if (!read_only) return Buffer::adopt(stream, data, bytes, std::move(options));
        return Buffer::adopt(stream, static_cast<const void*>(data), bytes, std::move(options));
      }));
}

nb::object bytes_at(Address address, Py_ssize_t size, bool writable) {
  static char nothing;
  PyObject* view =
      PyMemoryView_FromMemory(size != 0 ? static_cast<char*>(pointer_at(address)) : &nothing, size,
                              writable ? PyBUF_WRITE : PyBUF_READ);
  if (view == nullptr) throw nb::python_error();
  return nb::steal(view);
}

void bind_lending(nb::module_& module) {
  module.def(
      "synchronize_uses",
      [](View view, Seconds seconds) {
        if (!Running::helps_task())
          without_lock([&] { synchronize_uses(view, timeout_of(seconds)); });
      },
      nb::arg(), nb::arg().none() = nb::none());
  module.def("hand_over", hand_over, unlocked);
  module.def("record_use", record_use, unlocked);
  module.def("only_read_here", [](const Memory& memory) {
    return Running::declared() != nullptr && Running::declared()->only_reads(memory);
  });
}

void bind_reservations(nb::module_& module) {
  module.def("commit", &Stream::commit, unlocked);
  module.def("try_commit", &Stream::try_commit, unlocked);
  module.def("decommit", &Stream::decommit, unlocked);
  module.def(
      "committed_bytes", [](View view) { return view.committed_bytes(); }, unlocked);
}

void bind_pool(nb::module_& module) {
  bind_handle<Pool>(module, "Pool")
      .def_static(
          "make",
          [](Device device, std::string_view name, int kind, std::optional<std::uint64_t> limit,
             std::uint64_t initial, std::uint64_t growth, bool virtual_memory,
             std::uint64_t guaranteed) {
            return Pool(device, {std::string(name), static_cast<MemoryKind>(kind), limit, initial,
                                 growth, virtual_memory, guaranteed});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
          nb::arg(), unlocked)
      .def("device", &Pool::device)
      .def("options",
           [](const Pool& pool) {
             const PoolOptions& options = pool.options();
             return nb::make_tuple(options.name, static_cast<int>(options.kind),
                                   options.limit_bytes, options.initial_bytes, options.growth_bytes,
                                   options.virtual_memory, options.guaranteed_bytes);
           })
      .def("allocate",
           [](const Pool& pool, Memory& memory, const Stream& stream, std::size_t bytes,
              std::size_t alignment, std::string_view label, bool wait, bool shareable) {
             own(memory, without_lock([&] {
                   return pool.allocate(stream, bytes,
                                        {.alignment = alignment,
                                         .label = label,
                                         .wait = wait,
                                         .shareable = shareable});
                 }));
           })
      .def("try_allocate",
           [](const Pool& pool, Memory& memory, const Stream& stream, std::size_t bytes,
              std::size_t alignment, std::string_view label, bool wait, bool shareable) {
             auto made = without_lock([&] {
               return pool.try_allocate(stream, bytes, {alignment, label, wait, shareable});
             });
             if (!made) return false;
             own(memory, std::move(*made));
             return true;
           })
      .def("reserve",
           [](const Pool& pool, Memory& memory, const Stream& stream, std::size_t bytes,
              std::string_view label, std::size_t page_bytes) {
             own(memory, without_lock([&] {
                   return pool.reserve(stream, bytes, {label, page_bytes});
                 }));
           })
      .def("find_raw",
           [](const Pool& pool, Memory& memory, Address address, std::size_t bytes) {
             const auto found = pool.find_raw(pointer_at(address), bytes);
             memory.view = found.value_or(View());
             return found.has_value();
           })
      .def("usage",
           [](const Pool& pool) {
             nb::list labels;
             for (const LabelUsage& one : without_lock([&] { return pool.usage(); })) {
               // A label from C or C++ need not be UTF-8.
               labels.append(nb::make_tuple(nb::bytes(one.label.data(), one.label.size()),
                                            one.bytes, one.buffers));
             }
             return labels;
           })
      .def(
          "allocate_raw",
          [](const Pool& pool, const Stream& stream, std::size_t bytes, std::size_t alignment,
             std::string_view label, bool wait) {
            return address_of(pool.allocate_raw(stream, bytes, {alignment, label, wait}));
          },
          unlocked)
      .def(
          "record_stream",
          [](const Pool& pool, Address address, const Stream& stream) {
            pool.record_stream(pointer_at(address), stream);
          },
          unlocked)
      .def(
          "free_raw", [](const Pool& pool, Address address) { pool.free_raw(pointer_at(address)); },
          unlocked)
      .def("stats",
           [](const Pool& pool) {
             const PoolStats stats = without_lock([&] { return pool.stats(); });
             return nb::make_tuple(stats.in_use_bytes, stats.peak_in_use_bytes,
                                   stats.reserved_bytes, stats.peak_reserved_bytes,
                                   stats.largest_free_bytes, stats.allocations,
                                   stats.driver_allocations, stats.pending_bytes, stats.refusals,
                                   stats.driver_pieces);
           })
      .def("reset_peaks", &Pool::reset_peaks, unlocked)
      .def("trim", &Pool::trim, unlocked);
}

}  // namespace

Bytes::Bytes(nb::handle object, bool writable) {
  const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (writable ? PyBUF_WRITABLE : 0);
  if (PyObject_GetBuffer(object.ptr(), &buffer_, flags) != 0) throw nb::python_error();
  if (buffer_.format != nullptr && std::string_view(buffer_.format) == "O") {
    PyBuffer_Release(&buffer_);
    throw nb::type_error("an array of Python objects has no bytes to copy; convert it to numbers");
  }
}

void bind_memory(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                                {0, nullptr}};
  nb::class_<Memory>(module, "Memory", nb::type_slots(slots)).def(nb::init<>());
  module.def("allocate", allocate);
  module.def("adopt", adopt, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none(), nb::arg());
  module.def("share", [](Memory& part, const Memory& whole, std::size_t offset, std::size_t bytes) {
    part = {whole.owner, whole.view.slice(offset, bytes), whole.offset + offset};
  });
  module.def("close", [](Memory& memory) { std::exchange(memory, {}); });
  module.def("device_of", [](View view) { return view.device(); });
  module.def("kind_of", [](View view) { return static_cast<int>(view.kind()); });
  module.def("address_of", [](View view) { return address_of(view.data()); });
  module.def("native_of", [](View view) {
    return nb::make_tuple(address_of(view.native_memory()), view.native_offset());
  });
  module.def("host_address",
             [](View view, bool write) { return address_of(host_address(view, write)); });
  module.def("address_of_bytes",
             [](nb::handle object) { return address_of(Bytes(object).span().data()); });
  module.def("bytes_at", bytes_at);
  bind_lending(module);
  bind_reservations(module);
  bind_pool(module);
}

}  // namespace oarlock::python
