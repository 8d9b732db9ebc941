// Sharing queues and buffers with code that calls OpenCL itself.

#include <numeric>

#include "opencl/fixture.hpp"

namespace oarlock::test {
namespace {

class OpenClNeighbour : public OpenCl {
 protected:
  OpenClNeighbour() {
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(void*), &id, nullptr);
    queue = clCreateCommandQueue(context, id, 0, nullptr);
    std::vector<int> values(1024);
    std::iota(values.begin(), values.end(), 0);
    memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4096, values.data(), nullptr);
  }
  void TearDown() override {
    device.synchronize();
    clReleaseMemObject(memory);
    clReleaseCommandQueue(queue);
    OpenCl::TearDown();
  }

  cl_context context = static_cast<cl_context>(device.native_context());
  cl_device_id id = nullptr;
  cl_command_queue queue = nullptr;
  cl_mem memory = nullptr;
};

TEST_F(OpenClNeighbour, HasItsQueueAdoptedWithTimingThoughItLacksProfiling) {
  const Stream stream = Stream::adopt(device, queue);
  const Buffer buffer = Buffer::adopt(stream, memory, 8);
  const int pattern = 5;
  clEnqueueFillBuffer(queue, memory, &pattern, 4, 0, 4, 0, nullptr, nullptr);
  const Event start = stream.record({.timing = true});
  EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(5, 1));
  const Event end = stream.record({.timing = true});
  end.synchronize();
  EXPECT_GT(end.since(start).count(), 0);
  EXPECT_EQ(stream.native(), queue);
}

TEST_F(OpenClNeighbour, HasASliceOfItsSubBufferPassedToAKernel) {
  const Stream stream(device);
  const cl_buffer_region region{1024, 2048};
  cl_mem part = clCreateSubBuffer(memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
  const Buffer buffer =
      Buffer::adopt(stream, part, 2048, {.release = [part] { clReleaseMemObject(part); }});
  stream.launch(program().kernel("add"), {.groups = 2}, writes(buffer.slice(1024, 8)), 1000);
  EXPECT_THAT(downloaded<int>(stream, buffer.slice(1020, 16)), ElementsAre(511, 1512, 1513, 514));
}

TEST_F(OpenClNeighbour, HasItsBufferAndASubBufferCheckedAsTheSameMemory) {
  const Stream first(device), second(device);
  const cl_buffer_region region{1024, 2048};
  cl_mem sub = clCreateSubBuffer(memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
  const Buffer whole = Buffer::adopt(first, memory, 4096);
  const Buffer part =
      Buffer::adopt(second, sub, 2048, {.release = [sub] { clReleaseMemObject(sub); }});
  set_race_checking(true);
  first.call({writes(whole.slice(0, 1028))}, [] {});
  EXPECT_THAT([&] { second.call({reads(part)}, [] {}); },
              FailsWith(ErrorCode::race, "from 0 to 4:"));
  EXPECT_NO_THROW(second.call({reads(part.slice(4, 2044))}, [] {}));
  set_race_checking(false);
}

TEST_F(OpenClNeighbour, CannotHaveTheWrongThingAdopted) {
  const Stream stream(device), elsewhere(Device("opencl:1"));
  EXPECT_THAT([&] { static_cast<void>(Buffer::adopt(stream, memory, 4097)); },
              FailsWith(ErrorCode::invalid_argument, "4096"));
  EXPECT_THAT([&] { static_cast<void>(Buffer::adopt(elsewhere, memory, 4)); },
              FailsWith(ErrorCode::invalid_argument, "native_context"));
  EXPECT_THAT([&] { static_cast<void>(Stream::adopt(elsewhere.device(), queue)); },
              FailsWith(ErrorCode::invalid_argument, "native_context"));
  cl_command_queue unordered =
      clCreateCommandQueue(context, id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  EXPECT_THAT([&] { static_cast<void>(Stream::adopt(device, unordered)); },
              FailsWith(ErrorCode::invalid_argument, "in-order"));
  clReleaseCommandQueue(unordered);
}

TEST_F(OpenCl, ATaskEnqueuesOnTheNativeQueueWithAHandleAndAnOffset) {
  const Stream stream(device);
  const Buffer buffer = uploaded<int>(stream, {1, 2, 3});
  const View middle = buffer.slice(4, 4);
  stream.submit({writes(middle)}, [middle](Task& task) {
    const int pattern = 9;
    clEnqueueFillBuffer(static_cast<cl_command_queue>(task.native_stream()),
                        static_cast<cl_mem>(task.native_memory(middle)), &pattern, 4,
                        task.native_offset(middle), 4, 0, nullptr, nullptr);
  });
  EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(1, 9, 3));
}

}  // namespace
}  // namespace oarlock::test
