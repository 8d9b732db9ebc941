#include "mends.hpp"

#include <memory>
#include <set>
#include <string>

#include <paddle/phi/api/include/api.h>
#include <paddle/phi/api/include/tensor.h>
#include <paddle/phi/core/selected_rows.h>
#include <paddle/phi/core/utils/data_type.h>

#include "devices.hpp"
#include "errors.hpp"
#include "kernels.hpp"
#include "linkage.hpp"

namespace oarlock::plugin {
namespace {

phi::Backend our_backend;

std::string describe_missing(const phi::KernelFactory& factory, const std::string& name,
                             phi::DataType wanted) {
  std::set<std::string> types;
  for (const auto& [key, kernel] : factory.SelectKernelMap(name)) {
    if (key.backend() == our_backend) types.insert(phi::DataTypeToString(key.dtype()));
  }
  const std::string problem = "this device runs Paddle's CPU kernels, and the operator " + name;
  if (types.empty()) return problem + " has none; build it from other operators";
  const std::string type = phi::DataTypeToString(wanted);
  if (types.contains(type)) {
    return problem + " has none for these tensors' layout; make them dense first";
  }
  std::string others;
  for (const std::string& other : types) others += (others.empty() ? "" : ", ") + other;
  return problem + " has none for " + type + "; cast its tensors to one of " + others;
}

phi::KernelResult (*paddles_select)(const phi::KernelFactory&, const std::string&,
                                    const phi::KernelKey&, bool);

phi::KernelResult select_kernel(const phi::KernelFactory& factory, const std::string& name,
                                const phi::KernelKey& key, bool strided) {
  try {
    return paddles_select(factory, name, key, strided);
  } catch (const common::enforce::EnforceNotMet&) {
    if (key.backend() != our_backend) throw;
  }
  try {
    throw Error(ErrorCode::unsupported, describe_missing(factory, name, key.dtype()));
  } catch (...) {
    rethrow_to_paddle();
  }
}

void (*paddles_take_real)(const int&, const int&, const phi::DenseTensor&, phi::DenseTensor*);

// A real operand of a complex result gets the real part of its gradient. Paddle has code for that
// only for the devices that it knows.
void take_real(const int& to, const int& from, const phi::DenseTensor& gradient,
               phi::DenseTensor* real) {
  if (!gradient.Holder() || !is_ours(gradient.place())) {
    return paddles_take_real(to, from, gradient, real);
  }
  const paddle::Tensor whole(std::make_shared<phi::DenseTensor>(gradient));
  *real = static_cast<phi::DenseTensor&>(*whole.cast(phi::TransToPhiDataType(to)).impl());
}

phi::DenseTensor on_host(const phi::DenseTensor& tensor) {
  const paddle::Tensor on_device(std::make_shared<phi::DenseTensor>(tensor));
  return static_cast<phi::DenseTensor&>(*on_device.copy_to(phi::CPUPlace(), true).impl());
}

void (*paddles_write_back)(phi::DeviceContext*, phi::DenseTensor*, phi::DenseTensor*);

// An operator that works in place on a view makes a dense result, which Paddle then writes to the
// view with the code of the view's place. Another operand may have put that result on the device.
void write_back(phi::DeviceContext* context, phi::DenseTensor* result, phi::DenseTensor* view) {
  if (view != nullptr && view->Holder() && view->place() == phi::CPUPlace() && result->Holder() &&
      is_ours(result->place())) {
    *result = on_host(*result);
  }
  paddles_write_back(context, result, view);
}

void (*paddles_add)(const paddle::Tensor&, paddle::Tensor*);

// Paddle would move the sum to the CPU, after a gradient that comes from there.
void add(const paddle::Tensor& gradient, paddle::Tensor* sum) {
  if (!gradient.is_cpu() || !is_ours(sum->place())) return paddles_add(gradient, sum);
  paddle::experimental::add_(*sum, gradient);
}

// Only the CPU adds up the sparse gradients of an embedding, so their operands go there.
paddle::Tensor on_host(const paddle::Tensor& tensor) {
  if (!tensor.has_allocation() || !is_ours(tensor.place())) return tensor;
  const auto* rows = dynamic_cast<const phi::SelectedRows*>(tensor.impl().get());
  if (rows == nullptr) return tensor.copy_to(phi::CPUPlace(), true);
  const auto copy = std::make_shared<phi::SelectedRows>(rows->rows(), rows->height());
  *copy->mutable_value() = on_host(rows->value());
  return paddle::Tensor(copy);
}

void (*paddles_add_rows_to)(const paddle::Tensor&, paddle::Tensor*);
void (*paddles_add_rows)(const paddle::Tensor&, const paddle::Tensor&, paddle::Tensor*);
std::shared_ptr<paddle::Tensor> (*paddles_merge_rows)(const paddle::Tensor&, const paddle::Tensor&);

void add_rows_to(const paddle::Tensor& rows, paddle::Tensor* sum) {
  sum->set_impl(on_host(*sum).impl());
  paddles_add_rows_to(on_host(rows), sum);
}

void add_rows(const paddle::Tensor& rows, const paddle::Tensor& dense, paddle::Tensor* sum) {
  paddles_add_rows(on_host(rows), on_host(dense), sum);
}

std::shared_ptr<paddle::Tensor> merge_rows(const paddle::Tensor& a, const paddle::Tensor& b) {
  return paddles_merge_rows(on_host(a), on_host(b));
}

struct Node;  // of Paddle's backward graph

const paddle::Tensor& (*tensor_in)(void* object, std::ptrdiff_t position);
std::shared_ptr<Node> (*node_of)(const paddle::Tensor&);
void (*set_next_node)(Node&, const paddle::Tensor& input, std::size_t position);

template <class Function>
void find(const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(find_in_paddle(name));
}

}  // namespace

void mend_paddle() {
  our_backend = paddle::experimental::StringToBackend(device_type);
  find("_ZN6paddle6pybind16CastPyArg2TensorEP7_objectl", tensor_in);
  find("_ZN3egr10EagerUtils9grad_nodeERKN6paddle6TensorE", node_of);
  find("_ZN3egr12GradNodeBase14SetGradOutMetaERKN6paddle6TensorEm", set_next_node);
  redirect(
      "_ZNK3phi13KernelFactory24SelectKernelOrThrowErrorERKNSt7__cxx1112basic_stringIcSt11char_"
      "traitsIcESaIcEEERKNS_9KernelKeyEb",
      paddles_select, select_kernel);
  redirect(
      "_ZN6paddle9framework18TransComplexToRealERKNS0_5proto12VarType_TypeES4_RKN3phi11DenseTensorE"
      "PS6_",
      paddles_take_real, take_real);
  redirect("_ZN6paddle12experimental11TransStrideEPN3phi13DeviceContextEPNS1_11DenseTensorES5_",
           paddles_write_back, write_back);
  redirect("_ZN6paddle10imperative9TensorAddINS_6TensorEEEvRKT_PS3_", paddles_add, add);
  redirect("_ZN6paddle10imperative23SelectedRowsAddToTensorINS_6TensorEEEvRKT_PS3_",
           paddles_add_rows_to, add_rows_to);
  redirect("_ZN6paddle10imperative21SelectedRowsAddTensorINS_6TensorEEEvRKT_S5_PS3_",
           paddles_add_rows, add_rows);
  redirect("_ZN6paddle10imperative17SelectedRowsMergeINS_6TensorES2_EESt10shared_ptrIT_ERKT0_S8_",
           paddles_merge_rows, merge_rows);
}

// A leaf's node returns the gradient that it has added up, but has no next node to return it to.
void pass_gradients_on(void* leaf, void* source) {
  const std::shared_ptr<Node> node = node_of(tensor_in(leaf, 0));
  if (!node) throw Error(ErrorCode::invalid_argument, "the tensor takes no gradient");
  set_next_node(*node, tensor_in(source, 1), 0);
}

}  // namespace oarlock::plugin
