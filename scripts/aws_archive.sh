#!/usr/bin/env bash
# Makes the archive that deploys to AWS with no Rust, and prints its path. It needs Cargo Lambda.
set -euo pipefail
cd "$(dirname "$0")/.."

architecture=${1:-arm64}
case "$#:$architecture" in
  [01]:arm64) option=--arm64 ;;
  1:x86_64) option=--x86-64 ;;
  *) echo "usage: scripts/aws_archive.sh [arm64 | x86_64]" >&2; exit 2 ;;
esac
target=${CARGO_TARGET_DIR:-target}
name=convoke-$(cargo pkgid -p convoke | sed 's/.*[#@]//')-aws-$architecture

staged=$(mktemp -d)
trap 'rm -rf "$staged"' EXIT
cargo lambda build --release --locked -p convoke-functions "$option" \
  --output-format zip --lambda-dir "$staged/$name/functions" >&2

# Each function names its zip, and the architecture is no longer a choice.
awk -v architecture="$architecture" '
  /BuildMethod: rust-cargolambda/ { program = $NF; sub(/}}$/, "", program); next }
  /CodeUri:/ { sub(/\.\.\/functions/, "functions/" program "/bootstrap.zip") }
  /Default: x86_64/ { sub(/x86_64/, architecture) }
  /AllowedValues: \[x86_64, arm64\]/ { sub(/x86_64, arm64/, architecture) }
  { print }
' infra/template.yaml >"$staged/$name/template.yaml"
{ echo 'version = 0.1'; sed -n '/^\[default.deploy/,$p' samconfig.toml; } >"$staged/$name/samconfig.toml"
git archive --prefix="$name/" HEAD LICENSE README.md docs | tar -xC "$staged"

mkdir -p "$target/dist"
cd "$target/dist"
tar -czf "$name.tar.gz" -C "$staged" "$name"
shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
