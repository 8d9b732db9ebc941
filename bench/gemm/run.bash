# ./dev bench gemm [--help]. The peer is conda-forge's oneDNN, the newest, if there is micromamba to
# install it with. Otherwise it is the system's. Our side finds its own, as a user's program does.
need_packages build bench
need_torch
configure release -DOARLOCK_BUILD_BENCHMARKS=ON -DBUILD_TESTING=OFF
build release gemm_ours gemm_peers
programs=$root/build/release/bench/bin
peers=$programs/gemm_peers
newest=$root/build/onednn
if command -v micromamba >/dev/null; then
  [[ -d $newest ]] || micromamba create -y -q -p "$newest" -c conda-forge 'onednn=*=omp*' >&2
  peers=$programs/gemm_newest_peers
  c++ -std=c++20 -O2 -fopenmp -I"$newest/include" "$root/bench/gemm/peers.cpp" -o "$peers" \
    -L"$newest/lib" -Wl,-rpath,"$newest/lib" -ldnnl
fi
exec "$torch_python" "$root/bench/gemm/beside_peers.py" --ours "$programs/gemm_ours" \
  --onednn "$peers" "$@"
