# shellcheck shell=bash
# Sourced: adds to the library path the NVRTC and cuBLAS that pip has installed for $PYTHON, if any.
for folder in "$("${PYTHON:-python3}" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')"/nvidia/*/lib; do
    [ ! -d "$folder" ] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
done
