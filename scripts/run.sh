# build, list the devices and run the demo; with arguments, run `oarlock ARGUMENTS`
need_packages build
build_as_user oarlock_cli
oarlock=$root/build/release/bin/oarlock
if (($#)); then exec "$oarlock" "$@"; fi
"$oarlock" info
echo
"$oarlock" demo
