// Paddle has over a thousand kernels, each with a signature of its own. One function serves them
// all by reading its arguments from where the calling convention puts them, as the kernel's
// registered parameters describe.

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <typeindex>

#include <paddle/phi/backends/context_pool.h>
#include <paddle/phi/core/kernel_context.h>
#include <paddle/phi/core/selected_rows.h>
#include <paddle/phi/core/sparse_coo_tensor.h>
#include <paddle/phi/core/sparse_csr_tensor.h>
#include <paddle/phi/core/tensor_array.h>

#include "errors.hpp"
#include "kernels.hpp"

// Entry n is 16 bytes long. It puts n in a spare register and jumps to the code after the last,
// which saves the registers that hold arguments and calls oarlock_paddle_enter.
#define OARLOCK_ENTRY_COUNT 16384
#define OARLOCK_QUOTE(text) #text
#define OARLOCK_TEXT_OF(macro) OARLOCK_QUOTE(macro)
asm(R"(
  .pushsection .text
  .balign 16
  .globl oarlock_paddle_entries
  .hidden oarlock_paddle_entries
oarlock_paddle_entries:
  .cfi_startproc
  .set .Lentry, 0
  .rept )" OARLOCK_TEXT_OF(OARLOCK_ENTRY_COUNT) R"(
  endbr64
  movl $.Lentry, %eax
  .byte 0xe9
  .long .Lsave - . - 4
  .skip 2, 0xcc
  .set .Lentry, .Lentry + 1
  .endr
.Lsave:
  subq $120, %rsp
  .cfi_adjust_cfa_offset 120
  .set .Lslot, 0
  .irp name, rdi, rsi, rdx, rcx, r8, r9, xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7
  movq %\name, .Lslot(%rsp)
  .set .Lslot, .Lslot + 8
  .endr
  movl %eax, %edi
  movq %rsp, %rsi
  leaq 128(%rsp), %rdx
  call oarlock_paddle_enter
  addq $120, %rsp
  .cfi_adjust_cfa_offset -120
  ret
  .cfi_endproc
  .popsection
)");
extern "C" [[gnu::visibility("hidden")]] char oarlock_paddle_entries[OARLOCK_ENTRY_COUNT][16];

namespace oarlock::plugin {
namespace {

using Inputs = std::vector<const phi::TensorBase*>;
using Outputs = std::vector<phi::TensorBase*>;

std::array<const HostKernel*, OARLOCK_ENTRY_COUNT> entered_kernels;
std::size_t entries_made = 0;

/// The arguments of a call, in order, by the System V convention for x86-64.
class Arguments {
 public:
  Arguments(const std::uint64_t* registers, const std::uint64_t* stack)
      : integers_(registers), floats_(registers + 6), stack_(stack) {}

  template <class T>
  T value() {
    const std::uint64_t* word = nullptr;
    if constexpr (std::is_floating_point_v<T>) {
      word = floats_read_ < 8 ? &floats_[floats_read_++] : stack_++;
    } else {
      word = integers_read_ < 6 ? &integers_[integers_read_++] : stack_++;
    }
    T result;
    std::memcpy(&result, word, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return result;
  }
  /// A reference, or a vector passed by value.
  template <class T>
  const T& object() {
    return *value<const T*>();
  }

 private:
  const std::uint64_t *integers_, *floats_, *stack_;
  int integers_read_ = 0, floats_read_ = 0;
};

template <class List>
using Reader = List (*)(Arguments&);

template <class T>
Reader<Inputs> input_reader_as(std::type_index type) {
  using List = std::vector<const T*>;
  if (type == typeid(T)) return [](Arguments& next) { return Inputs{&next.object<T>()}; };
  if (type == typeid(List)) {
    return [](Arguments& next) {
      const List& list = next.object<List>();
      return Inputs(list.begin(), list.end());
    };
  }
  if (type == typeid(paddle::optional<List>)) {
    return [](Arguments& next) {
      const auto& list = next.object<paddle::optional<List>>();
      return list && !list->empty() ? Inputs(list->begin(), list->end()) : Inputs{nullptr};
    };
  }
  if constexpr (!std::is_abstract_v<T>) {
    if (type == typeid(paddle::optional<T>)) {
      return [](Arguments& next) { return Inputs{next.object<paddle::optional<T>>().get_ptr()}; };
    }
  }
  return nullptr;
}

template <class T>
Reader<Outputs> output_reader_as(std::type_index type) {
  if (type == typeid(T*)) return [](Arguments& next) { return Outputs{next.value<T*>()}; };
  if (type != typeid(std::vector<T*>)) return nullptr;
  return [](Arguments& next) {
    const auto& list = next.object<std::vector<T*>>();
    return Outputs(list.begin(), list.end());
  };
}

template <class... Kinds>
struct ReadersOf {
  static Reader<Inputs> input(const phi::TensorArgDef& parameter) {
    Reader<Inputs> reader = nullptr;
    (void)((reader = input_reader_as<Kinds>(parameter.type_index)) || ...);
    return reader;
  }
  static Reader<Outputs> output(const phi::TensorArgDef& parameter) {
    Reader<Outputs> reader = nullptr;
    (void)((reader = output_reader_as<Kinds>(parameter.type_index)) || ...);
    return reader;
  }
};
using Readers = ReadersOf<phi::DenseTensor, phi::TensorBase, phi::SelectedRows, phi::TensorArray,
                          phi::SparseCooTensor, phi::SparseCsrTensor>;

template <class T>
phi::Attribute read_attribute(Arguments& next) {
  if constexpr (std::is_scalar_v<T>) {
    return next.value<T>();
  } else {
    return next.object<T>();
  }
}

Reader<phi::Attribute> attribute_reader(const phi::AttributeArgDef& parameter) {
  using Type = phi::AttributeType;
  switch (parameter.type_index) {
    case Type::BOOL:
      return read_attribute<bool>;
    case Type::INT32:
      return read_attribute<int>;
    case Type::INT64:
      return read_attribute<std::int64_t>;
    case Type::FLOAT32:
      return read_attribute<float>;
    case Type::FLOAT64:
      return read_attribute<double>;
    case Type::STRING:
      return read_attribute<std::string>;
    case Type::BOOLS:
      return read_attribute<std::vector<bool>>;
    case Type::INT32S:
      return read_attribute<std::vector<int>>;
    case Type::INT64S:
      return read_attribute<std::vector<std::int64_t>>;
    case Type::FLOAT32S:
      return read_attribute<std::vector<float>>;
    case Type::FLOAT64S:
      return read_attribute<std::vector<double>>;
    case Type::STRINGS:
      return read_attribute<std::vector<std::string>>;
    case Type::SCALAR:
      return read_attribute<phi::Scalar>;
    case Type::SCALARS:
      return read_attribute<std::vector<phi::Scalar>>;
    case Type::INT_ARRAY:
      return read_attribute<phi::IntArray>;
    case Type::DATA_TYPE:
      return read_attribute<phi::DataType>;
    case Type::DATA_LAYOUT:
      return read_attribute<phi::DataLayout>;
    default:
      return nullptr;
  }
}

Call read_direct_call(const phi::KernelArgsDef& parameters, Arguments next) {
  Call call;
  call.context = &next.object<phi::DeviceContext>();
  for (const auto& input : parameters.input_defs()) {
    call.inputs.push_back(Readers::input(input)(next));
  }
  for (const auto& attribute : parameters.attribute_defs()) {
    call.attributes.push_back(attribute_reader(attribute)(next));
  }
  for (const auto& output : parameters.output_defs()) {
    call.outputs.push_back(Readers::output(output)(next));
  }
  return call;
}

}  // namespace

extern "C" [[gnu::used, gnu::visibility("hidden")]] void oarlock_paddle_enter(
    unsigned entry, const std::uint64_t* registers, const std::uint64_t* stack) {
  const HostKernel& kernel = *entered_kernels[entry];
  run_staged(kernel, read_direct_call(kernel.cpu.args_def(), Arguments(registers, stack)));
}

bool can_read_calls(const phi::KernelArgsDef& parameters) {
  const auto all = [](const auto& list, auto reader) {
    return std::all_of(list.begin(), list.end(), reader);
  };
  return all(parameters.input_defs(), Readers::input) &&
         all(parameters.attribute_defs(), attribute_reader) &&
         all(parameters.output_defs(), Readers::output);
}

Call read_call(const phi::KernelArgsDef& parameters, phi::KernelContext& context) {
  Call call;
  call.context = &context.GetDeviceContext<phi::DeviceContext>();
  for (std::size_t i = 0; i < parameters.input_defs().size(); ++i) {
    const auto [begin, end] = context.InputRangeAt(i);
    call.inputs.push_back(context.InputsBetween<phi::TensorBase>(begin, end));
  }
  for (std::size_t i = 0; i < context.AttrsSize(); ++i)
    call.attributes.push_back(context.AttrAt(i));
  for (std::size_t i = 0; i < parameters.output_defs().size(); ++i) {
    const auto [begin, end] = context.OutputRangeAt(i);
    Outputs& list = call.outputs.emplace_back();
    for (int at = begin; at < end; ++at) list.push_back(context.MutableOutputAt(at));
  }
  return call;
}

void* make_entry(const HostKernel& kernel) {
  if (entries_made == entered_kernels.size()) {
    throw Error(ErrorCode::unsupported, "this Paddle has more kernels than the plugin can take");
  }
  entered_kernels[entries_made] = &kernel;
  return oarlock_paddle_entries[entries_made++];
}

void run_on_cpu(const phi::Kernel& kernel, const Call& call) {
  phi::KernelContext context(phi::DeviceContextPool::Instance().Get(phi::CPUPlace()));
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const int begin = static_cast<int>(context.InputsSize());
    for (const auto* input : call.inputs[i]) context.EmplaceBackInputWithoutSetRange(input);
    context.AssignInputRange({begin, static_cast<int>(context.InputsSize())}, i);
  }
  for (const phi::Attribute& attribute : call.attributes) context.EmplaceBackAttr(attribute);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const int begin = static_cast<int>(context.OutputsSize());
    for (auto* output : call.outputs[i]) context.EmplaceBackOutputWithoutSetRange(output);
    context.AssignOutputRange({begin, static_cast<int>(context.OutputsSize())}, i);
  }
  kernel(&context);
}

}  // namespace oarlock::plugin
