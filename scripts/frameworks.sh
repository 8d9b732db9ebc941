# install PyTorch and Paddle, and test oarlock under them: ./dev frameworks [--quick] [torch|paddle]
quick=
if [[ ${1:-} == --quick ]]; then
  quick=1
  shift
fi
for framework in "$@"; do
  if [[ ! $framework =~ ^(torch|paddle)$ ]]; then
    echo "usage: ./dev frameworks [--quick] [torch|paddle]" >&2
    exit 2
  fi
done
need_packages build test
need_venv
configure release -DBUILD_TESTING=ON -DOARLOCK_BUILD_BENCHMARKS=OFF "${with_python[@]}"
build release oarlock_python oarlock_cli
cd "$root"
export PYTHONPATH=$root/build/release/python
for framework in ${*:-torch paddle}; do
  (source "scripts/frameworks/$framework.bash")
done
