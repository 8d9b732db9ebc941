# build and run the tests: ./dev test [release|debug|asan|tsan] [CTEST OPTIONS]
preset=release
if [[ ${1:-} =~ ^[a-z] ]]; then
  preset=$1
  shift
fi
need_packages build test
python=()
if [[ $preset == release ]]; then
  if need_venv; then
    python=("${with_python[@]}")
  elif [[ -n ${CI:-} ]]; then
    echo "The Python tests' packages could not be installed, and CI may not skip them" >&2
    exit 1
  else
    echo "The Python tests are SKIPPED, because their packages could not be installed" >&2
    python=(-DOARLOCK_BUILD_PYTHON=OFF)
  fi
fi
configure "$preset" -DBUILD_TESTING=ON -DOARLOCK_BUILD_BENCHMARKS=OFF "${python[@]}"
build "$preset"
cd "$root"
# Recorded machines and allocation traces, which are too large for the repository. They check
# figures, and take minutes under a sanitizer.
if [[ -z ${OARLOCK_TEST_DATA:-} && $preset != ?san && -d ../shared/traces ]]; then
  export OARLOCK_TEST_DATA=$root/../shared
fi
ctest --preset "$preset" -j "$jobs" --no-tests=error "$@"
