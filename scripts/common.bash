# What the ./dev commands share. `root` is the checkout.

jobs=${OARLOCK_JOBS:-$(nproc)}

# Installs the Debian packages of each list in scripts/packages/ that are missing.
need_packages() {
  local list package missing=() sudo=()
  for list in "$@"; do
    for package in $(sed 's/#.*//' "$root/scripts/packages/$list.txt"); do
      dpkg-query -W -f='${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing+=("$package")
    done
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  if ! command -v apt-get >/dev/null || ! command -v "${sudo[0]:-apt-get}" >/dev/null; then
    echo "This needs the following, by their Debian names: ${missing[*]}" >&2
    return 0
  fi
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# configure PRESET [CMAKE OPTIONS]
configure() {
  cmake -S "$root" --preset "$@" --log-level=WARNING >/dev/null
}

# build PRESET [TARGETS]
build() {
  local preset=$1
  shift
  cmake --build "$root/build/$preset" -j "$jobs" ${1:+--target "$@"} >&2
}

# build_as_user TARGET: in the release build, which needs no test packages unless tests set it up.
build_as_user() {
  [[ -f $root/build/release/build.ninja ]] || configure release -DBUILD_TESTING=OFF
  build release "$1"
}

# Makes build/venv, with the Python packages of scripts/requirements.txt.
venv=$root/build/venv
need_venv() {
  local wanted=$root/scripts/requirements.txt
  cmp -s "$wanted" "$venv/requirements.txt" && return 0
  need_packages python
  echo "Installing Python packages in $venv" >&2
  python3 -m venv "$venv" &&
    "$venv/bin/pip" install -q --disable-pip-version-check --no-compile -r "$wanted" >&2 &&
    cp "$wanted" "$venv/requirements.txt"
}
with_python=(-DOARLOCK_BUILD_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python")

# Sets torch_python. OARLOCK_TORCH_PYTHON names a Python that already has torch and transformers.
need_torch() {
  torch_python=${OARLOCK_TORCH_PYTHON:-$root/build/torch-venv/bin/python}
  ! "$torch_python" -c 'import torch, transformers' 2>/dev/null || return 0
  need_packages python
  python3 -m venv "$root/build/torch-venv"
  torch_python=$root/build/torch-venv/bin/python
  "$torch_python" -m pip install --disable-pip-version-check torch 'transformers>=5,<5.40' >&2
}

# What is downloaded or built once for all checkouts.
cache=${XDG_CACHE_HOME:-${HOME:-$root/build}/.cache}/oarlock

# need_model OWNER/NAME [FILES]: downloads a model from Hugging Face to $cache/NAME.
need_model() {
  local file part url folder=$cache/${1#*/}
  for file in config.json tokenizer.json "${@:2}" model.safetensors; do
    [[ ! -f $folder/$file ]] || continue
    need_packages download
    mkdir -p "$folder"
    part=$folder/$file.$$.part
    trap "rm -f $(printf %q "$part")" EXIT
    url=${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$file
    echo "Downloading $file to $folder" >&2
    if ! curl --fail --location --retry 3 --connect-timeout 30 --speed-time 120 \
      "$([[ -t 2 ]] && echo --progress-bar || echo --no-progress-meter)" -o "$part" "$url"; then
      echo "Cannot download $url; try again, or give --model FOLDER or --random-weights" >&2
      exit 1
    fi
    mv "$part" "$folder/$file"
  done
}
distilgpt2=$cache/distilgpt2 smollm2=$cache/SmolLM2-135M-Instruct
need_distilgpt2() { need_model distilbert/distilgpt2; }
need_smollm2() {
  need_model HuggingFaceTB/SmolLM2-135M-Instruct generation_config.json tokenizer_config.json
}

# run_language_model EXAMPLE DEFAULT_MODEL [OPTIONS]: downloads the default only if it is needed.
run_language_model() {
  local program=$root/build/release/bin/example_$1 word
  need_packages build
  build_as_user "example_$1"
  for word in "${@:3}"; do
    [[ ! $word =~ ^(--model(=.*)?|--random-weights|--help|-h)$ ]] || exec "$program" "${@:3}"
  done
  "need_$2"
  exec "$program" --model "${!2}" "${@:3}"
}
