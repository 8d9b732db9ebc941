# make one folder that tests and measures another machine's GPU: ./dev bundle [FOLDER]
bundle=$(realpath -m "${1:-$root/dist/oarlock-bundle}")
if [[ -e $bundle && -n $(ls -A "$bundle") && ! -e $bundle/spare/libc ]]; then
  echo "$bundle exists and is not a bundle; name an empty or a new folder" >&2
  exit 2
fi
if [[ $(uname -m) != x86_64 ]]; then
  echo "The bundle is for x86-64, and this machine is $(uname -m)" >&2
  exit 2
fi

need_packages build bench
configure release -DOARLOCK_BUILD_BENCHMARKS=ON
built=$root/build/release
targets=$(ninja -C "$built" -t targets all | cut -d: -f1)
mapfile -t programs < <(grep -E '^(bin/[^/]+|bench/bin/(cuda|opencl)_bench)$' <<<"$targets")
build release "${programs[@]}" oarlock_torch_hooks

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,examples,bench,lib,spare/c++,spare/libc,licenses}
for program in "${programs[@]}"; do
  case $program in
    bin/oarlock) folder=bin ;;
    bench/*) folder=bench ;;
    *) folder=examples ;;
  esac
  strip -o "$bundle/$folder/${program##*/}" "$built/$program"
done
strip -o "$bundle/lib/liboarlock.so.0" "$built/lib/liboarlock.so.0"
mkdir "$bundle/pytorch"
strip -o "$bundle/pytorch/liboarlock_torch_hooks.so" "$built/python/oarlock/liboarlock_torch_hooks.so"
cp "$root/python/oarlock/torch.py" "$bundle/pytorch/"
cp "$root/bench/python/torch_training.py" "$bundle/"

# The C and C++ runtimes, for a machine whose own are older. Vendor libraries link to the last six.
for name in libstdc++.so.6 libgcc_s.so.1 ld-linux-x86-64.so.2 libc.so.6 libm.so.6 libdl.so.2 \
  libpthread.so.0 librt.so.1 libutil.so.1; do
  [[ $name == libstdc* || $name == libgcc* ]] && folder=c++ || folder=libc
  cp -L "$(c++ -print-file-name=$name)" "$bundle/spare/$folder/"
done
cp "$root/LICENSE" "$bundle/licenses/oarlock"
for package in libc6 libstdc++6 libpcre2-dev nlohmann-json3-dev; do
  [[ ! -f /usr/share/doc/$package/copyright ]] ||
    cp "/usr/share/doc/$package/copyright" "$bundle/licenses/$package"
done
install "$root/scripts/bundle/run" "$bundle/run"
git -C "$root" describe --always --dirty >"$bundle/revision" 2>/dev/null ||
  echo unknown >"$bundle/revision"

mebibytes=$(du -sm "$bundle" | cut -f1)
echo "$bundle: $mebibytes MiB. Copy it to the machine and start its ./run"
((mebibytes < 40)) || { echo "That is over the limit of 40 MiB" >&2 && exit 1; }
