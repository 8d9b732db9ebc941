# run the reliability campaigns: ./dev soak [PROGRAMS [FIRST SEED]]
need_packages build test
configure release -DBUILD_TESTING=ON
build release oarlock_soak
cd "$root"
ctest --preset release -R '^soak_(faults|new)' --no-tests=error --verbose | sed -n 's/^[0-9]*: //p' |
  grep -E '^(FAILED|  )| [0-9]+ +[0-9]+ +[0-9]+|reported|once|then on'

build/release/tests/bin/oarlock_soak endings $((${1:-10000} / 20 + 1)) "${2:-1}" \
  2> >(grep -v "cannot start a thread" >&2)

vendors=(cuda ascend cambricon kunlun sophgo)
folders=$(IFS=:; echo "${vendors[*]/#/$root/build/release/fakes/}")
LD_LIBRARY_PATH=$folders exec build/release/tests/bin/oarlock_soak \
  programs "${1:-10000}" "${2:-1}" "${vendors[@]}"
