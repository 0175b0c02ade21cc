# The Python environment of ./dev: made on first use, and kept up with requirements/.

export PATH=$PWD/.venv/bin:$PATH
# Packages are installed uncompiled, and PyTorch takes many seconds to compile at each import.
unset PYTHONDONTWRITEBYTECODE

# quietly TITLE COMMAND...: shows the command's output only if it fails.
quietly() {
  local log
  echo "$1" >&2
  log=$("${@:2}" 2>&1) || {
    echo "$log" >&2
    return 1
  }
}

# A checkout that arrives with staged dependencies has no network to install from, so its
# environment borrows the packages of the interpreter that makes it.
make_environment() {
  local base=${PYTHON:-python3}
  if [[ ! -e .deps/staged ]]; then
    "$base" -m venv .venv
    return
  fi
  local folders site scripts tool
  folders=$("$base" -c 'import site; print(*site.getsitepackages(), sep="\n")')
  "$base" -m venv --without-pip .venv
  site=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  echo "$folders" > "$site/borrowed.pth"
  scripts=$("$base" -c 'import sysconfig; print(sysconfig.get_path("scripts"))')
  for tool in cmake ctest ninja; do
    [[ ! -x $scripts/$tool ]] || ln -s "$scripts/$tool" .venv/bin/
  done
  touch .venv/borrowed
}

# rclpy has a prefix of its own, since its wheels change how every Python that sees them starts. They
# exist for only some Pythons and processors; without them, their tests skip.
need_rclpy() {
  if [[ ! -e .venv/borrowed ]] && ! cmp -s requirements/ros.txt .venv/ros/installed; then
    quietly "Installing rclpy, for the bridge's tests" python -m pip install --no-compile \
      --no-warn-script-location --prefix .venv/ros --requirement requirements/ros.txt || return 0
    cp requirements/ros.txt .venv/ros/installed
  fi
}

# need_packages SET: installs requirements/SET.txt, unless that has been done since it changed.
need_packages() {
  [[ -x .venv/bin/python ]] || make_environment
  hash -r
  if [[ ! -e .venv/borrowed ]] && ! cat requirements/*.txt | cmp -s - ".venv/$1.installed"; then
    quietly "Installing the Python packages of requirements/$1.txt" \
      python -m pip install --no-compile --requirement "requirements/$1.txt"
    cat requirements/*.txt > ".venv/$1.installed"
  fi
}
