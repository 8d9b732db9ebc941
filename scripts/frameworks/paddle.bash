# Paddle's part of ./dev frameworks. OARLOCK_PADDLE_PYTHON names a Python that has Paddle and pytest.
need_packages lint
paddle_python=${OARLOCK_PADDLE_PYTHON:-$root/build/paddle-venv/bin/python}
find_paddle='import importlib.util as u, pytest; print(u.find_spec("paddle").origin)'
if [[ -z ${OARLOCK_PADDLE_PYTHON:-} ]] && ! "$paddle_python" -c "$find_paddle" &>/dev/null; then
  need_packages python
  python3 -m venv "$root/build/paddle-venv"
  "$paddle_python" -m pip install -q --disable-pip-version-check 'paddlepaddle==3.3.*' pytest >&2
fi
paddle_module=$("$paddle_python" -c "$find_paddle")
build release oarlock_mpi

# As one source, so that Paddle's headers are parsed once, and beside the tests.
printf '#include "%s"\n' "$root"/python/oarlock/_paddle/*.cpp >build/paddle-plugin.cpp
clang-tidy --quiet --config-file=.clang-tidy --header-filter=/oarlock/_paddle/ \
  build/paddle-plugin.cpp -- -std=c++20 -DPADDLE_WITH_CUSTOM_DEVICE -Iinclude \
  -isystem "${paddle_module%/*}/include" &
tidy=$!
status=0
env -u OARLOCK_SIM OARLOCK_DEVICES=sim OARLOCK_CHECK=1 OARLOCK_QUICK="$quick" \
  "$paddle_python" -m pytest -q tests/frameworks/paddle || status=$?
wait "$tidy" || status=$?
exit "$status"
