#!/usr/bin/env bash
# Runs a command with one OpenCL driver in sight, as in `tools/driver.sh intel accel check`.
# pocl7 and intel come from conda-forge, through micromamba. rusticl is Debian's mesa-opencl-icd, and small is the
# system's PoCL with groups of up to 64 threads.
set -euo pipefail
name=$1 folder=${ACCEL_DRIVERS:-$(cd "$(dirname "$0")/.." && pwd)/.venv/drivers}/$1
shift
export OCL_ICD_VENDORS=$folder/etc/OpenCL/vendors

install() { [ -d "$OCL_ICD_VENDORS" ] || micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$1"; }
name_library() { mkdir -p "$OCL_ICD_VENDORS" && echo "$1" >"$OCL_ICD_VENDORS/$name.icd"; }

case $name in
  pocl7) install "pocl-cpu=7" ;;
  intel) install intel-opencl-rt && export LD_LIBRARY_PATH=$folder/lib ;;
  rusticl) name_library libRusticlOpenCL.so.1 && export RUSTICL_ENABLE=llvmpipe ;;
  small) name_library libpocl.so.2 && export POCL_MAX_WORK_GROUP_SIZE=64 ;;
  *) echo "There is no driver '$name'; there are pocl7, intel, rusticl and small." >&2 && exit 2 ;;
esac
exec "$@"
