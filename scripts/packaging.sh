# install from a git URL with pip and with FetchContent: ./dev packaging [wheel|fetch]
need_packages build test python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A repository of the files as they are now, committed or not.
repository=$work/oarlock.git
git init -q --bare -b main "$repository"
snapshot() { git -C "$root" --git-dir="$repository" --work-tree="$root" "$@"; }
snapshot add -A
snapshot -c user.name=packaging -c user.email= -c commit.gpgsign=false commit -q -m Snapshot

# Each check compiles the whole library, so neither optimises, and each reads a target's
# headers once.
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs
cd "$work"
one_batch=CMAKE_UNITY_BUILD_BATCH_SIZE=0

check_wheel() {
  python3 -m venv fresh
  # As on a machine with only a compiler and Python: no installed headers, and no other download.
  fresh/bin/pip wheel -q --disable-pip-version-check --no-deps -w wheels "git+file://$repository" \
    --config-settings=cmake.{build-type=None,define.$one_batch} \
    --config-settings=cmake.define.CMAKE_IGNORE_PREFIX_PATH=/usr/local \
    --config-settings=cmake.define.{CMAKE_IGNORE_PATH=/usr/include,FETCHCONTENT_FULLY_DISCONNECTED=ON}
  fresh/bin/pip install -q --disable-pip-version-check wheels/oarlock-*.whl
  rm -r wheels
  fresh/bin/python -I "$root/tests/packaging/installed.py"
  fresh/bin/oarlock info --json | grep '"cpu:0"' >/dev/null
  fresh/bin/oarlock replay "$root/examples/traces/unet_train.csv.gz" >/dev/null
  ldd fresh/lib/*/site-packages/oarlock/bin/oarlock | grep 'site-packages.*/libz' >/dev/null
  echo "packaging: the wheel works"
}

check_fetch() {
  cmake -S "$root/tests/packaging/consumer" -B consumer -G Ninja --log-level=WARNING \
    --no-warn-unused-cli -DREPOSITORY="file://$repository" -D$one_batch \
    -DCMAKE_DISABLE_FIND_PACKAGE_{GTest,benchmark,ZLIB,Python,nanobind,MPI}=ON >/dev/null
  if grep -E 'OARLOCK_(JSON|ZLIB)' consumer/CMakeCache.txt; then
    echo "A FetchContent consumer must not need the command's dependencies" >&2
    exit 1
  fi
  cmake --build consumer >&2
  consumer/consumer
  echo "packaging: FetchContent works"
}

for check in ${1:-fetch wheel}; do "check_$check"; done
