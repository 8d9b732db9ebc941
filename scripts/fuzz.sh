# fuzz the parsers with libFuzzer: ./dev fuzz [RUNS [SEED]]
need_packages build fuzz
folder=$root/build/fuzz
mkdir -p "$folder/corpus"
cd "$root"

# One unoptimised translation unit builds fastest. What opens a device is never called, and
# stays unresolved.
sources=(tests/fuzz/parsers.cpp backends/sim/options.cpp cli/replay/{csv,lines,trace}.cpp
  cli/replay/{input,profiler_json,profiler_trace,recording,rmm_log,sheet,snapshot}.cpp
  src/base/{affinity,dynamic_library,error,exit,feature,log,openmp,packages,process,reserve}.cpp
  src/base/{settings,sizes,text}.cpp src/cpu/placement.cpp src/cpu/topology/*.cpp
  src/driver/{backend,host,pci,registry}.cpp src/device/{device,device_state,selection}.cpp
  src/memory/pool/settings.cpp src/ticket/format.cpp)
printf '#include "%s"\n' "${sources[@]}" >"$folder/all.cpp"
compile=(clang++ -std=c++20 -gline-tables-only -I. -Iinclude -Isrc -Icli -Ibackends)
# Coverage of the standard library would only slow the search.
printf 'src:/usr/*\n' >"$folder/uncovered.txt"
"${compile[@]}" -c src/base/format.cpp -o "$folder/format.o"
sanitize=(-fsanitize=fuzzer,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
"${compile[@]}" "${sanitize[@]}" -fsanitize-coverage-ignorelist="$folder/uncovered.txt" \
  -c "$folder/all.cpp" -o "$folder/all.o"
clang++ "${sanitize[@]}" -no-pie "$folder"/{all,format}.o -lz \
  -Wl,--unresolved-symbols=ignore-all -o "$folder/parsers"

cd "$folder"
number=0
while IFS= read -r seed; do
  printf '%b' "$seed" >"corpus/seed-$((++number))"
done <"$root/tests/fuzz/seeds.txt"
./parsers corpus -runs="${1:-10000}" -seed="${2:-1}" -max_len=4096 -timeout=10 -verbosity=0 \
  -print_funcs=0 -print_final_stats=1
