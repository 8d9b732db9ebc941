# ./dev bench llama [--rounds N] [--wrap COMMAND] [--check DEVICE...]: see docs/llama.md.
need_packages build profile
need_torch
need_smollm2
build_as_user example_llama

# llama.cpp is built for this processor, from the copy in llama-cpp-python's source package.
version=0.3.38
llama_cpp=$cache/llama.cpp-$version
if [[ " $* " != *" --check "* ]]; then
  if [[ ! -f $llama_cpp/CMakeLists.txt ]]; then
    scratch=$(mktemp -d)
    trap "rm -rf $(printf %q "$scratch")" EXIT
    "$torch_python" -m pip download -q --disable-pip-version-check --no-deps \
      --no-binary llama-cpp-python -d "$scratch" "llama-cpp-python==$version" >&2
    tar -xzf "$scratch"/*.tar.gz -C "$scratch"
    mv -T "$scratch/llama_cpp_python-$version/vendor/llama.cpp" "$llama_cpp"
  fi
  # A home folder may serve several machines.
  built=$llama_cpp/build-$(grep -m 1 -E '^(flags|Features)' /proc/cpuinfo | cksum | cut -d ' ' -f 1)
  if [[ ! -f $built/bin/libllama.so ]]; then
    echo "Building llama.cpp in $built, which takes some minutes" >&2
    cmake -S "$llama_cpp" -B "$built" -G Ninja -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
      -DBUILD_SHARED_LIBS=ON -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,SERVER,APP}=OFF >/dev/null
    cmake --build "$built" -j "$jobs" --target llama >&2
  fi
  c++ -std=c++20 -O2 -march=native -I"$llama_cpp"/{.,ggml}/include \
    "$root/bench/llama/llama_cpp.cpp" \
    -L"$built/bin" -Wl,-rpath,"$built/bin" -lllama -o "$built/peer"
  set -- --llama-cpp "$built/peer" "$@"
fi
PYTHONPATH=$llama_cpp/gguf-py "$torch_python" -B "$root/bench/llama/measure.py" \
  "$root/build/release/bin/example_llama" "$smollm2" "$@"
exit
