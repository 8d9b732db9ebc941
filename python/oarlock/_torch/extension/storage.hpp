// Making and resizing tensors, which PyTorch leaves to each device.
#pragma once

#include <ATen/EmptyTensor.h>
#include <c10/core/DeviceGuard.h>

#include "launch.hpp"

namespace oarlock::pytorch {

inline constexpr c10::DispatchKeySet device_keys(c10::DispatchKey::PrivateUse1);

inline at::Tensor allocate_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                                   c10::ScalarType type, c10::DeviceIndex device) {
  const c10::DeviceGuard guard(c10::Device(device_type, Queues::checked(device)));
  return at::detail::empty_strided_generic(sizes, strides, c10::GetAllocator(device_type),
                                           device_keys, type);
}

inline at::Tensor bytes_of(const c10::Storage& storage, std::size_t count) {
  auto bytes = at::detail::make_tensor<c10::TensorImpl>(c10::Storage(storage), device_keys,
                                                        caffe2::TypeMeta::Make<std::uint8_t>());
  bytes.unsafeGetTensorImpl()->set_sizes_contiguous({static_cast<std::int64_t>(count)});
  return bytes;
}

inline void copy_bytes(Queue& queue, std::string_view operation, const c10::Storage& to,
                       const c10::Storage& from, std::size_t count) {
  Launch launch(queue, operation, script.line());
  launch.add(bytes_of(to, count), true);
  launch.add(bytes_of(from, count), false);
  launch.run([&] { std::memcpy(launch.mirror(0).data_ptr(), launch.mirror(1).data_ptr(), count); });
}

inline void resize_storage(const c10::Storage& storage, std::size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::DeviceGuard guard(storage.device());
  const c10::Storage fresh(c10::Storage::use_byte_size_t(), bytes, c10::GetAllocator(device_type));
  if (const std::size_t kept = std::min(bytes, storage.nbytes()); kept != 0) {
    copy_bytes(queues.current(), "resize_", fresh, storage, kept);
  }
  storage.set_data_ptr_noswap(fresh.set_data_ptr(c10::DataPtr()));
  storage.set_nbytes(bytes);
}

/// No strides means contiguous.
inline void make_room(const c10::Storage& storage, c10::IntArrayRef sizes, c10::IntArrayRef strides,
                      std::size_t element_bytes, std::size_t offset) {
  if (std::count(sizes.begin(), sizes.end(), 0) != 0) return;
  at::detail::check_size_nonnegative(sizes);
  const std::size_t needed =
      strides.empty() ? at::detail::computeStorageNbytesContiguous(sizes, element_bytes, offset)
                      : at::detail::computeStorageNbytes(sizes, strides, element_bytes, offset);
  if (needed > storage.nbytes()) resize_storage(storage, needed);
}

inline c10::DeviceIndex device_for_new(std::optional<c10::Layout> layout,
                                       std::optional<c10::Device> device, std::optional<bool> pin) {
  TORCH_CHECK(layout.value_or(c10::kStrided) == c10::kStrided, "oarlock has only dense tensors");
  TORCH_CHECK(!pin.value_or(false), "Only dense CPU tensors can be pinned");
  return Queues::checked(device ? device->index() : c10::DeviceIndex{-1});
}

inline at::Tensor empty(c10::IntArrayRef sizes, std::optional<c10::ScalarType> type,
                        std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                        std::optional<bool> pin, std::optional<c10::MemoryFormat> format) {
  const c10::DeviceGuard guard(c10::Device(device_type, device_for_new(layout, device, pin)));
  return at::detail::empty_generic(sizes, c10::GetAllocator(device_type), device_keys,
                                   c10::dtype_or_default(type), format);
}

inline at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                                std::optional<c10::ScalarType> type,
                                std::optional<c10::Layout> layout,
                                std::optional<c10::Device> device, std::optional<bool> pin) {
  return allocate_strided(sizes, strides, c10::dtype_or_default(type),
                          device_for_new(layout, device, pin));
}

inline const at::Tensor& resize(const at::Tensor& tensor, c10::IntArrayRef sizes,
                                std::optional<c10::MemoryFormat> format) {
  TORCH_CHECK(format != c10::MemoryFormat::Preserve, "Unsupported memory format ", *format);
  if (tensor.sizes() != sizes) {
    make_room(tensor.storage(), sizes, {}, tensor.itemsize(), tensor.storage_offset());
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  }
  if (format) tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  return tensor;
}

inline at::Tensor& set_storage(at::Tensor& tensor, c10::Storage storage, std::int64_t offset,
                               c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  TORCH_CHECK(storage.device() == tensor.device(), "Attempted to set the storage of a tensor on ",
              tensor.device(), " to a storage on ", storage.device());
  TORCH_CHECK(offset >= 0, "Tensor: invalid storage offset ", offset);
  TORCH_CHECK(strides.empty() || strides.size() == sizes.size(), "unequal size length (",
              sizes.size(), ") and stride length (", strides.size(), ")");
  TORCH_CHECK(std::all_of(strides.begin(), strides.end(), [](auto step) { return step >= 0; }),
              "negative strides are not supported: ", strides);
  make_room(storage, sizes, strides, tensor.itemsize(), offset);
  c10::TensorImpl& target = *tensor.unsafeGetTensorImpl();
  target.set_storage_keep_dtype(std::move(storage));
  target.set_storage_offset(offset);
  strides.empty() ? target.set_sizes_contiguous(sizes)
                  : target.set_sizes_and_strides(sizes, strides);
  return tensor;
}

inline at::Tensor& set_empty(at::Tensor& tensor) {
  const at::Tensor none = allocate_strided({0}, {1}, tensor.scalar_type(), tensor.device().index());
  return set_storage(tensor, none.storage(), 0, {0}, {});
}

/// Otherwise Module.to would make new parameters, which unties weights and strands optimizers.
inline bool can_swap_data(const at::Tensor& tensor, const at::Tensor& from) {
  const auto is_plain = [](const at::Tensor& one) {
    return (one.is_cpu() || on_device(one)) && one.key_set().has(c10::DispatchKey::Dense);
  };
  return (is_plain(tensor) && is_plain(from)) ||
         tensor.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

inline void record_stream(at::Tensor& tensor, c10::Stream stream) {
  blocks.record_stream(tensor.storage().data(), stream);
}

}  // namespace oarlock::pytorch
