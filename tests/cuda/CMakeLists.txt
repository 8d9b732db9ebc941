oarlock_fakes_path(path cuda)
oarlock_fakes_path(old_path cuda12)
set(strict strict=1,leaks=1,abort_after_exit=1)

# NVRTC is real or absent, and the expected skips depend on which.
set(compiler OARLOCK_NVRTC_LIBRARY=${OARLOCK_NVRTC} SKIPS cuda)
if(NOT OARLOCK_NVRTC)
  set(compiler OARLOCK_NVRTC_LIBRARY=/nowhere SKIPS cuda cuda_without_nvrtc)
endif()
oarlock_add_conformance(cuda DEVICE cuda:1 DEPENDS fake_cuda
  ENVIRONMENT LD_LIBRARY_PATH=${path} OARLOCK_FAKE=${strict},devices=3 ${compiler})
oarlock_add_conformance(cuda_oldest DEVICE cuda:0 DEPENDS fake_cuda12
  ENVIRONMENT LD_LIBRARY_PATH=${old_path} OARLOCK_FAKE=${strict},peer=0,virtual_memory=0
    OARLOCK_NVRTC_LIBRARY=/nowhere)

oarlock_add_test(cuda_test LIBRARIES oarlock ${CMAKE_DL_LIBS}
  SOURCES discovery_test.cpp libraries_test.cpp process_test.cpp program_test.cpp work_test.cpp
    graphs_test.cpp parts_test.cpp
  ENVIRONMENT LD_LIBRARY_PATH=${path} OARLOCK_FAKE=strict=1,abort_after_exit=1)
oarlock_use_fakes(cuda_test cuda cuda11 cuda_stub kunlun_cuda)
target_include_directories(cuda_test PRIVATE
  ${PROJECT_SOURCE_DIR}/backends ${PROJECT_SOURCE_DIR}/bench ${PROJECT_SOURCE_DIR}/src)

find_path(OARLOCK_CUDA_INCLUDE_DIR cudaTypedefs.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
  PATH_SUFFIXES include)
if(OARLOCK_CUDA_INCLUDE_DIR AND NOT CMAKE_CROSSCOMPILING)
  file(STRINGS ${OARLOCK_CUDA_INCLUDE_DIR}/cuda.h recent REGEX "CUDA_ERROR_TENSOR_MEMORY_LEAK +=")
endif()
if(recent AND EXISTS ${OARLOCK_CUDA_INCLUDE_DIR}/cublas_v2.h
    AND EXISTS ${OARLOCK_CUDA_INCLUDE_DIR}/nvrtc.h)
  add_library(cuda_declarations_check OBJECT declarations_check.cpp)
  target_link_libraries(cuda_declarations_check PRIVATE oarlock_test_support)
  target_include_directories(cuda_declarations_check PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  target_include_directories(cuda_declarations_check SYSTEM PRIVATE ${OARLOCK_CUDA_INCLUDE_DIR})
else()
  message(STATUS "No recent CUDA toolkit: our declarations are not checked against its headers")
endif()
