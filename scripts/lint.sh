# check formatting, and run ruff, mypy and clang-tidy: ./dev lint [REGEX OF TARGET FOLDERS]
need_packages build test bench lint
cd "$root"
find . \( -name build -o -name dist -o -name '.?*' \) -prune -o -type f \
  \( -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu' \) -print0 |
  xargs -0 clang-format --dry-run -Werror

need_venv
"$venv/bin/ruff" check --quiet
"$venv/bin/ruff" format --quiet --check
"$venv/bin/mypy" --no-error-summary

# Sources are read in unity batches, as they are built, so each header is parsed once a batch.
configure debug -B build/lint -DOARLOCK_BUILD_BENCHMARKS=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
  "${with_python[@]}"
sed -n 's/^ *"file": "\(.*\)",\{0,1\}$/\1/p' build/lint/compile_commands.json |
  grep -Ev '\.cu$|/nanobind' | grep -E "${1:-.}" | sort -u |
  xargs -d '\n' -P "$jobs" -n 1 clang-tidy --quiet -p build/lint \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-unused-command-line-argument \
    2> >(grep -v 'warnings\{0,1\} generated' >&2)
echo "lint: clean"
