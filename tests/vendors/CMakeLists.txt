# The add-on is built as its users build it, against the stand-in SDK.
include(ExternalProject)
set(addon_folder ${CMAKE_CURRENT_BINARY_DIR}/xdnn)
set(addon ${addon_folder}/liboarlock_xdnn.so)
ExternalProject_Add(xdnn_addon
  SOURCE_DIR ${PROJECT_SOURCE_DIR}/backends/kunlun/xdnn BINARY_DIR ${addon_folder}
  CMAKE_ARGS --log-level=WARNING --no-warn-unused-cli
    -DOARLOCK_KUNLUN_SDK=${OARLOCK_FAKES_DIR}/kunlun_sdk
    -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE}
  BUILD_ALWAYS ON INSTALL_COMMAND "" DEPENDS fake_kunlun_sdk)

# Listing every backend would otherwise start this machine's OpenCL, which is slow.
set(no_opencl OARLOCK_OPENCL_LIBRARY=/nowhere)

# The suite on a fake, which ends the process at any violation and at any leak.
function(add_vendor_conformance name device folder settings)
  oarlock_fakes_path(path ${folder})
  oarlock_add_conformance(${name} DEVICE ${device} DEPENDS fake_${folder} xdnn_addon
    ENVIRONMENT LD_LIBRARY_PATH=${path} OARLOCK_FAKE=strict=1,leaks=1,${settings} ${no_opencl}
      ${ARGN})
endfunction()

add_vendor_conformance(ascend9 ascend:0 ascend devices=3)
add_vendor_conformance(ascend8 ascend:1 ascend8 "")
add_vendor_conformance(ascend7 ascend:1 ascend7 chip=Ascend910B3)
add_vendor_conformance(ascend7_910a ascend:0 ascend7 virtual_memory=0,peer=0)
add_vendor_conformance(cambricon614 cambricon:1 cambricon "")
add_vendor_conformance(cambricon60 cambricon:0 cambricon60 other_codes=1)
add_vendor_conformance(kunlun5 kunlun:1 kunlun "" OARLOCK_XDNN_LIBRARY=${addon})
add_vendor_conformance(kunlun4 kunlun:0 kunlun4 other_codes=1 OARLOCK_XDNN_LIBRARY=${addon})
add_vendor_conformance(kunlun4_xpu1 kunlun:1 kunlun4 chip=0)
add_vendor_conformance(sophgo sophgo:1 sophgo devices=3)
add_vendor_conformance(sophgo_bm1684 sophgo:0 sophgo chip=0x1684)
add_vendor_conformance(sophgo_old sophgo:0 sophgo_old mode=no_module)

# A saboteur links the fake's `files`, and takes the place of each in a folder of its own.
add_library(saboteur_objects OBJECT saboteur.cpp)
target_include_directories(saboteur_objects PRIVATE ${PROJECT_SOURCE_DIR}/backends)
target_compile_definitions(saboteur_objects PRIVATE OARLOCK_XDNN_ADDON="${addon}")
set(saboteurs ${CMAKE_CURRENT_BINARY_DIR}/saboteurs)
function(add_saboteur vendor)
  add_library(saboteur_${vendor} MODULE $<TARGET_OBJECTS:saboteur_objects>)
  set_target_properties(saboteur_${vendor} PROPERTIES OUTPUT_NAME saboteur
    LIBRARY_OUTPUT_DIRECTORY ${saboteurs}/${vendor} LINKER_LANGUAGE CXX)
  target_link_options(saboteur_${vendor} PRIVATE LINKER:--no-as-needed)
  file(MAKE_DIRECTORY ${saboteurs}/${vendor})
  foreach(file IN LISTS ARGN)
    target_link_libraries(saboteur_${vendor} PRIVATE fake_${vendor}_${file} ${CMAKE_DL_LIBS})
    file(CREATE_LINK libsaboteur.so ${saboteurs}/${vendor}/${file} SYMBOLIC)
  endforeach()
  add_dependencies(vendors_test saboteur_${vendor})
endfunction()

oarlock_add_test(vendors_test
  SOURCES ascend_test.cpp behaviour_test.cpp cambricon_test.cpp faults_test.cpp kunlun_test.cpp parts_test.cpp
    graphs_test.cpp loading_test.cpp sabotage_test.cpp sdk_check_test.cpp sophgo_test.cpp
  LIBRARIES oarlock_conformance_suite ${CMAKE_DL_LIBS} ENVIRONMENT ${no_opencl})
oarlock_use_fakes(vendors_test ascend ascend7 ascend8 ascend85 cambricon cambricon4 cambricon60 cuda
  kunlun kunlun4 kunlun_cuda sophgo sophgo_old xpuml_old)
target_compile_definitions(vendors_test PRIVATE OARLOCK_XDNN_ADDON="${addon}"
  OARLOCK_SABOTEURS_DIR="${saboteurs}")
target_include_directories(vendors_test PRIVATE ${PROJECT_SOURCE_DIR}/backends ${PROJECT_SOURCE_DIR}/src)
add_dependencies(vendors_test xdnn_addon)
add_saboteur(ascend libascendcl.so libnnopbase.so libopapi_nn.so)
add_saboteur(cambricon libcnrt.so libcnnl.so.2)
add_saboteur(kunlun libxpurt.so.2)
add_saboteur(sophgo libbmlib.so.0)

find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME paddle_page
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/paddle_page.py ${PROJECT_SOURCE_DIR})

set(OARLOCK_TPU_MLIR_WHEEL "" CACHE FILEPATH "Sophgo's tpu-mlir wheel, to test on its simulator")
if(OARLOCK_TPU_MLIR_WHEEL AND OARLOCK_BUILD_CLI)
  add_executable(sophgo_simulator_test sophgo_simulator_test.cpp)
  target_link_libraries(sophgo_simulator_test PRIVATE oarlock_conformance_suite oarlock_test_support
    GTest::gmock_main)
  add_test(NAME sophgo_simulator COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/sophgo_simulator.sh
    ${OARLOCK_TPU_MLIR_WHEEL} $<TARGET_FILE:oarlock_cli> $<TARGET_FILE:sophgo_simulator_test>)
  set_tests_properties(sophgo_simulator PROPERTIES TIMEOUT 1800 ENVIRONMENT ${no_opencl})
endif()
