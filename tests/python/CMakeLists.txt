if(NOT OARLOCK_BUILD_PYTHON)
  return()
endif()

add_library(python_catching MODULE catching.cpp)
add_library(python_cuda_runtime MODULE cuda_runtime.c)
target_link_libraries(python_cuda_runtime PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(python_catching python_cuda_runtime PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python)
set(pytest ${Python_EXECUTABLE} -m pytest -q -rs)
oarlock_fakes_path(path cuda)
add_test(NAME python COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/host)
add_test(NAME python_cuda COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/cuda)
set_tests_properties(python PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
list(APPEND environment LD_LIBRARY_PATH=${path} OARLOCK_FAKE=strict=1)
# The wheels that come with PyTorch would win over the fakes.
list(APPEND environment OARLOCK_CUBLAS_LIBRARY=${OARLOCK_FAKES_DIR}/cuda/libcublas.so.13
  OARLOCK_NCCL_LIBRARY=${OARLOCK_FAKES_DIR}/cuda/libnccl.so.2 FAKES_DIR=${OARLOCK_FAKES_DIR})
set_tests_properties(python_cuda PROPERTIES TIMEOUT 300
  ENVIRONMENT "${environment};CATCHING=$<TARGET_FILE:python_catching>")

# cuda/real_pytorch.py needs PyTorch, so scripts/frameworks/torch.bash runs it.
