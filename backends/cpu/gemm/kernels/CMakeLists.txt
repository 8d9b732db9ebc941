# Each file is compiled for its own instruction set, and gemm/processor.cpp chooses at run time.
set(sets baseline)
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" OARLOCK_FOR_X86_64)
check_symbol_exists(__aarch64__ "" OARLOCK_FOR_AARCH64)
if(OARLOCK_FOR_X86_64)
  list(APPEND sets avx2 avx512 avx512_bf16 avx512_vnni)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  set(avx512_bf16 ${avx512} -mavx512bf16)
  set(avx512_vnni ${avx512} -mavx512vnni)
elseif(OARLOCK_FOR_AARCH64)
  list(APPEND sets neon_dotprod)
  set(neon_dotprod -march=armv8.2-a+dotprod)
endif()

list(TRANSFORM sets APPEND .cpp OUTPUT_VARIABLE sources)
oarlock_add_layer(cpu_kernels SOURCES ${sources})
foreach(set IN LISTS sets)
  set_source_files_properties(${set}.cpp PROPERTIES COMPILE_OPTIONS "${${set}}")
endforeach()
set_target_properties(oarlock_cpu_kernels_objects PROPERTIES UNITY_BUILD OFF)
# They rely on inlining and unrolling in every build type. A sanitizer would undo that, so their
# tests put the operands against inaccessible pages instead.
target_compile_options(oarlock_cpu_kernels_objects PRIVATE -O2 -g0 -fno-sanitize=all
  -ffp-contract=fast -fno-trapping-math -fopenmp-simd)
