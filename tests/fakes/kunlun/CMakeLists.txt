fake_objects(kunlun bkcl.cpp runtime.cpp xdnn.cpp xpuml.cpp)
target_include_directories(fake_kunlun_objects PRIVATE sdk)

fake_library(kunlun libxpurt.so.2 kunlun 500 EXPORTS xpu_*)
fake_library(kunlun libxpuml.so.1 kunlun 500 EXPORTS xpuml*)
fake_library(kunlun4 libxpurt.so.1 kunlun 433 EXPORTS xpu_* DEVICE_SIMULATOR
  WITHOUT xpu_event_query xpu_memcpy_async)
fake_library(kunlun4 libxpuml.so.1 kunlun 433 EXPORTS xpuml*)
fake_library(xpuml_old libxpuml.so.1 kunlun 433 EXPORTS xpuml* WITHOUT xpumlDeviceGetId)

# The SDK's libraries serve whichever runtime is loaded.
fake_library(kunlun_sdk libxpuapi.so kunlun 500 EXPORTS _ZN5baidu* UNDER xhpc/xdnn/so)
fake_library(kunlun_sdk libbkcl.so kunlun 500 EXPORTS _Z?bkcl_* _Z??bkcl_* UNDER xccl/so)
add_dependencies(fake_kunlun_sdk fake_kunlun)

set(sdk ${OARLOCK_FAKES_DIR}/kunlun_sdk)
configure_file(sdk/xpu/runtime.h ${sdk}/xre/include/xpu/runtime.h COPYONLY)
configure_file(sdk/xpu/xdnn.h ${sdk}/xhpc/xdnn/include/xpu/xdnn.h COPYONLY)
configure_file(sdk/xpu/bkcl.h ${sdk}/xccl/include/bkcl.h COPYONLY)
file(CREATE_LINK ../../kunlun ${sdk}/xre/so SYMBOLIC)
