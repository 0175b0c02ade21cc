#!/usr/bin/env bash
# Lints the files named, or all of them. Called by `./dev lint`, which configures the build first.
set -euo pipefail

# One version, since others format differently; this one also skips system headers, for speed.
llvm=22
for tool in clang++ clang-format clang-tidy; do
  command -v $tool-$llvm > /dev/null || {
    echo "./dev lint needs $tool-$llvm: apt-get install clang-$llvm clang-format-$llvm clang-tidy-$llvm" >&2
    exit 1
  }
done

named=("${@:-.}")
files() { git ls-files --cached --others --exclude-standard -- "${named[@]}" | grep -E "$1" || true; }

status=0
python -m ruff check || status=1
python -m ruff format --check || status=1
python -m mypy || status=1
files '\.(cpp|hpp|h|cu|cuh)$' | xargs -r clang-format-$llvm --dry-run --Werror || status=1

# A precompiled header must be made with the flags that it is used with.
flags=(-std=c++20 -O0 -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -fno-semantic-interposition)
clang++-$llvm "${flags[@]}" -fpch-instantiate-templates cmake/standard_headers.hpp -o build/dev/lint.pch
flags+=(-include-pch "$PWD/build/dev/lint.pch" -fno-wrapv -Wno-unknown-warning-option -Wno-error)
# clang-tidy needs a file's flags, so a plugin is checked only where its compiler is installed.
files '\.cpp$' | while read -r file; do
  if grep -qF "\"$PWD/$file\"" build/dev/compile_commands.json; then
    echo "$file"
  else
    echo "clang-tidy skips $file: it is not part of this build" >&2
  fi
done | xargs -r -n 1 -P "$(nproc)" clang-tidy-$llvm -p build/dev --quiet \
  "${flags[@]/#/--extra-arg=}" || status=1
exit $status
