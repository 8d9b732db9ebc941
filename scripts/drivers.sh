# run conformance, the demo and the model on real OpenCL drivers: ./dev drivers [pocl|intel|oclgrind]...
(($#)) || set -- pocl intel oclgrind
for driver in "$@"; do
  [[ $driver =~ ^(pocl|intel|oclgrind)$ ]] && continue
  echo "There is no driver \"$driver\"; choose among pocl, intel and oclgrind" >&2
  exit 2
done

# Drivers and their kernel caches, once for all checkouts. None is registered with the system.
store=${XDG_CACHE_HOME:-${HOME:-$root/build}/.cache}/oarlock/drivers
logs=$root/build/drivers

# install_once FOLDER COMMAND...: an install that was cut short starts afresh.
install_once() {
  local folder=$1
  shift
  [[ ! -f $folder/installed ]] || return 0
  echo "Installing $folder" >&2
  rm -rf "$folder"
  "$@" >&2
  touch "$folder/installed"
}

install_pocl() {
  if ! command -v micromamba >/dev/null; then
    echo "PoCL 7 comes from conda-forge; install micromamba, or name only the other drivers"
    exit 1
  fi
  micromamba create -q -y -p "$1" --override-channels -c conda-forge pocl-cpu=7.1
}

install_intel() {
  need_packages python
  python3 -m venv "$1"
  "$1/bin/pip" install -q --disable-pip-version-check --no-compile \
    'intel-opencl-rt==2026.2.*' 'intel-cmplr-lib-rt==2026.2.*'
}

# Each sets `settings`, which choose the driver, and may lower the sizes.
use_pocl() {
  local folder=$store/pocl-7.1
  install_once "$folder" install_pocl "$folder"
  settings=(OCL_ICD_VENDORS="$folder/etc/OpenCL/vendors" POCL_DEVICES='cpu cpu'
    POCL_CACHE_DIR="$store/pocl-cache")
}

use_intel() {
  local folder=$store/intel-2026.2
  install_once "$folder" install_intel "$folder"
  settings=(OCL_ICD_VENDORS="$folder/lib/libintelocl.so")
}

use_oclgrind() {
  need_packages oclgrind
  settings=(OCL_ICD_VENDORS=/usr/lib/oclgrind/liboclgrind-rt-icd.so OCLGRIND_CHECK_API=1)
  demo=(--batch 1 --seconds 0)
  model=(--random-weights --prompt Once --tokens 3)
}

# has_findings STEP LOG: Oclgrind only prints them. The suite's tests of bad input provoke four.
has_findings() {
  local provoked='^$'
  [[ $1 != check ]] || provoked='CL_(BUILD_PROGRAM_FAILURE|INVALID_(ARG_SIZE|BINARY|KERNEL_NAME))$'
  grep -E $'^\t(Error|Kernel): ' "$2" | grep -Ev "$provoked" >/dev/null
}

on_driver() { env OARLOCK_DEVICES=opencl,cpu "${settings[@]}" "$@" --device opencl:0; }

model_agrees() {
  local expected actual
  expected=$("$bin/example_gpt2" "${model[@]}" --ids --device cpu) &&
    actual=$(on_driver "$bin/example_gpt2" "${model[@]}" --ids) || return 1
  echo "cpu:      $expected"
  echo "opencl:0: $actual"
  [[ $actual == "$expected" ]] && echo "the same tokens as cpu, with ${model[*]##*/}"
}

# step NAME COMMAND...: shows the last line of its output, or all of it if it fails.
step() {
  local name=$1 log=$logs/$driver-$1 start=$SECONDS
  shift
  if "$@" >"$log.out" 2>"$log.err" && ! has_findings "$name" "$log.err"; then
    printf '%-9s %-6s %4d s  %s\n' "$driver" "$name" $((SECONDS - start)) \
      "$(tail -n 1 "$log.out" | tr -s ' ' | sed 's/^ //')"
  else
    echo "$driver $name FAILED:"
    cat "$log.out" "$log.err"
    failed=1
  fi
}

need_packages build opencl
build_as_user oarlock_cli
build_as_user example_gpt2
bin=$root/build/release/bin
mkdir -p "$store" "$logs"
failed=0
for driver in "$@"; do
  demo=(--seconds 1)
  model=(--random-weights)
  [[ ! -f $distilgpt2/model.safetensors ]] || model=(--model "$distilgpt2" --tokens 8)
  "use_$driver"
  step check on_driver "$bin/oarlock" check
  step demo on_driver "$bin/oarlock" demo "${demo[@]}"
  step model model_agrees
done
exit $failed
