// The driver's modules and launches. Every image holds the built-in test kernels.
#include <cstring>

#include "fakes/cuda/common.hpp"

namespace fake::cuda {

struct LaunchShape {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
};

namespace {

struct Function {
  std::string name;
  int shared_limit = 48 << 10;
};

// A function's handle is its module's plus one more than its position, so it dies with the module.
struct Module : Object {
  static constexpr Address max_functions = 15;
  std::string text;
  std::vector<Function> functions;
};

Module& module_of(void* function) {
  return find_own<Module>(pointer_to(address_of(function) & ~15));
}

Function& function_named(void* handle) {
  Module& module = module_of(handle);
  const Address position = (address_of(handle) & 15) - 1;
  if (position >= module.functions.size()) refuse_handle(handle);
  return module.functions[position];
}

// A cubin's section names come before its section headers, whose offset its own header gives.
std::string_view text_of(const char* image) {
  if (std::strncmp(image, "\177ELF\2", 5) != 0) return image;
  std::uint64_t section_headers = 0;
  std::memcpy(&section_headers, image + 40, sizeof section_headers);
  return {image, section_headers};
}

// Loading may wait for the whole context.
void load_module(void** handle, const void* image) {
  Context& context = current_context();
  const char* text = &out(static_cast<const char*>(image));
  const bool binary =
      std::strncmp(text, "\177ELF", 4) == 0 || std::strncmp(text, "P\xedU\xba", 4) == 0;
  if (!binary && std::strstr(text, ".version") == nullptr) decline(200);
  unsafe_in_captures();
  wait(context);
  create<Module>(handle, "module", &context).text = text_of(text);
}

// The one buffer that `extra` may give in place of an array of parameters.
std::string_view packed_parameters(void** extra) {
  const char* buffer = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && extra[0] != nullptr; extra += 2) {
    if (address_of(extra[0]) == 1) buffer = static_cast<const char*>(extra[1]);
    if (address_of(extra[0]) == 2) size = out(static_cast<std::size_t*>(extra[1]));
  }
  return {buffer, buffer != nullptr ? size : 0};
}

void launch(void* handle, const LaunchShape& shape, void** parameters, void** extra) {
  Queue& queue = stream_for_work(shape.stream);
  const Function& function = function_named(handle);
  require(parameters == nullptr || extra == nullptr, "parameters are given in two ways");
  const auto* grid = shape.grid;
  const std::uint64_t threads = std::uint64_t{shape.block[0]} * shape.block[1] * shape.block[2];
  if (threads == 0 || threads > 1024 || shape.block[2] > 64 || grid[0] - 1 >= 0x7fffffff ||
      grid[1] - 1 >= 65535 || grid[2] - 1 >= 65535 ||
      shape.shared_bytes > static_cast<unsigned>(function.shared_limit)) {
    decline(codes().invalid_value);
  }
  const std::string_view packed = packed_parameters(extra);
  std::size_t end = 0;
  submit(queue, kernel_work(function.name, queue.device(), [&](int i, std::size_t bytes) {
           if (parameters != nullptr) return static_cast<const void*>(parameters[i]);
           end = round_up(end, bytes) + bytes;
           require(end <= packed.size(), "the kernel takes more parameters");
           return static_cast<const void*>(packed.data() + end - bytes);
         }));
  capture_need(queue, module_of(handle).handle);
}

}  // namespace

FAKE_API int cuModuleLoadData(void** module, const void* image) {
  return driver(__func__, [&] { load_module(module, image); });
}

FAKE_API int cuModuleLoadDataEx(void** module, const void* image, unsigned, int*, void**) {
  return driver(__func__, [&] { load_module(module, image); });
}

FAKE_API int cuModuleUnload(void* handle) {
  return driver.finishing(__func__, [&] {
    unsafe_in_any_capture("unloading a module");
    wait(*find_own<Module>(handle).context);
    remove_object(find<Module>(handle));
  });
}

FAKE_API int cuModuleGetFunction(void** result, void* handle, const char* name) {
  return driver(__func__, [&] {
    auto& module = find_own<Module>(handle);
    const std::string wanted = &out(name);
    const bool in_text = module.text.find(".entry " + wanted + "(") != std::string::npos ||
                         module.text.find(".text." + wanted + '\0') != std::string::npos;
    if (!is_built_in_kernel(wanted) && !in_text) decline(500);
    std::size_t position = 0;
    while (position < module.functions.size() && module.functions[position].name != wanted)
      ++position;
    if (position == Module::max_functions) decline(codes().out_of_memory);
    if (position == module.functions.size()) module.functions.push_back({wanted});
    out(result) = pointer_to(address_of(handle) + position + 1);
  });
}

FAKE_API int cuFuncGetAttribute(int* value, int attribute, void* handle) {
  return driver(__func__, [&] {
    const int shared_limit = function_named(handle).shared_limit;
    out(value) = attribute == 0 ? 1024 : attribute == 8 ? shared_limit : 0;
  });
}

FAKE_API int cuFuncSetAttribute(void* handle, int attribute, int value) {
  return driver(__func__, [&] {
    Function& function = function_named(handle);
    if (attribute < 8 || (attribute == 8 && value > 227 << 10)) decline(codes().invalid_value);
    if (attribute == 8) function.shared_limit = value;
  });
}

FAKE_API int cuFuncLoad(void* handle) {
  return driver(__func__, [&] { function_named(handle); });
}

FAKE_API int cuFuncGetParamInfo(void* handle, std::size_t index, std::size_t* offset,
                                std::size_t* bytes) {
  return driver(__func__, [&] {
    const bool is_saxpy = function_named(handle).name.find("saxpy") != std::string::npos;
    if (!is_saxpy || index > 3) decline(codes().invalid_value);
    out(offset) = index < 2 ? 4 * index : 8 * (index - 1);
    if (bytes != nullptr) *bytes = index < 2 ? 4 : 8;
  });
}

FAKE_API int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z,
                            unsigned shared_bytes, void* stream, void** parameters, void** extra) {
  return driver(__func__, [&] {
    launch(function, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream},
           parameters, extra);
  });
}

FAKE_API int cuLaunchKernelEx(const LaunchShape* shape, void* function, void** parameters,
                              void** extra) {
  return driver(__func__, [&] { launch(function, out(shape), parameters, extra); });
}

}  // namespace fake::cuda
