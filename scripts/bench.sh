# measure oarlock beside its peers: ./dev bench [NAME [BENCHMARK OPTIONS]]
if [[ ${1:-} =~ ^(gemm|gpt2|llama)$ ]]; then  # only by name: PyTorch is gigabytes to download
  name=$1
  shift
  source "$root/bench/$name/run.bash"
fi
need_packages build bench
need_venv
configure release -DOARLOCK_BUILD_BENCHMARKS=ON -DBUILD_TESTING=OFF "${with_python[@]}"
if (($#)); then
  name=${1%_bench}_bench
  shift
  build release "$name"
  exec "$root/build/release/bench/bin/$name" "$@"
fi
build release
for program in "$root"/build/release/bench/bin/*_bench; do
  echo "== $(basename "$program" _bench)"
  "$program"
done
