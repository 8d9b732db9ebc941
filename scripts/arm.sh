# cross-build the library for aarch64 and test it under qemu-user: ./dev arm [CTEST OPTIONS]
need_packages build arm
configure arm
build arm oarlock_conformance arm_features gemm_methods_test
cd "$root"
# The other configurations of sim reach nothing that depends on the architecture. The default
# core's pointer authentication is very slow to emulate.
(($#)) || set -- -R '^(conformance_(cpu|sim|sim_seed_1)$|gemm_|arm_|android_)'
QEMU_CPU=cortex-a76 ctest --preset arm -j "$jobs" --no-tests=error "$@"
