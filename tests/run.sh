#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: tests/run.sh [local | localstack | deploy | model | hosted | cost | limits]

  (nothing)   the next two
  local       the Rust tests, and the end-to-end tests on the embedded back end
  localstack  the AWS back end and the functions, on LocalStack
  deploy      installing from git and from an archive, and SAM's deployment; makes release builds
  model       real tool calls against a small local model; needs llama-server on the PATH
  hosted      paid calls to each model provider whose key is set
  cost        no test, but the benchmark of what a run costs on AWS
  limits      no test, but the benchmarks of budgets, calls in flight, fan-outs, streams and sizes, on CONVOKE_BIN

Tools go in ${XDG_CACHE_HOME:-~/.cache}/convoke.
CONVOKE_LOCALSTACK_URL=http://127.0.0.1:PORT uses a LocalStack that is already running.
TEXT
}

die() { echo "run.sh: $*" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }
step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

wants_local=true wants_localstack=true wants_deploy=false wants_model=false wants_cost=false
wants_hosted=false wants_limits=false
case "$*" in
  "") ;;
  local) wants_localstack=false ;;
  localstack) wants_local=false ;;
  deploy) wants_local=false wants_deploy=true ;;
  model) wants_local=false wants_localstack=false wants_model=true ;;
  hosted) wants_local=false wants_localstack=false wants_hosted=true ;;
  cost) wants_local=false wants_cost=true ;;
  limits) wants_local=false wants_localstack=false wants_limits=true ;;
  -h | --help) usage; exit ;;
  *) usage >&2; exit 2 ;;
esac

cache=${XDG_CACHE_HOME:-$HOME/.cache}/convoke
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
cd "$(dirname "$0")/.."
cargo=${CARGO:-cargo}
kit=infra/localstack
PATH=$cache/node/bin:$PATH:$cache/jq/bin

has "$cargo" || die "cargo is missing: install Rust from https://rustup.rs"
python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
  die "python3 must be Python 3.11 or later"

given_port=
if $wants_localstack && [ -n "${CONVOKE_LOCALSTACK_URL:-}" ]; then
  [[ $CONVOKE_LOCALSTACK_URL =~ ^http://(127\.0\.0\.1|localhost):([0-9]+)/?$ ]] ||
    die "CONVOKE_LOCALSTACK_URL must be on loopback, as in http://127.0.0.1:4566"
  given_port=${BASH_REMATCH[2]}
fi

logs=$(mktemp -d)
own_port=
clean_up() {
  local status=$?
  for job in $(jobs -p); do kill -- "-$job" 2>/dev/null || true; done
  if [ -n "$own_port" ]; then
    "$kit/stop.sh" "$cache/localstack" "$own_port"
    # After a failure, its logs stay.
    [ "$status" != 0 ] || rm -rf "$cache/localstack/run/$own_port"
  fi
  rm -rf "$logs"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

# Runs a function in a process group of its own, which clean_up can end as a whole.
in_background() {
  set -m
  "$1" </dev/null >"$logs/$1" 2>&1 &
  echo $! >"$logs/$1.pid"
  set +m
}

wait_for() {
  wait "$(cat "$logs/$1.pid")" || { cat "$logs/$1" >&2; die "$1 failed"; }
}

# venv NAME FILE...: holds what these requirements files list, and is rebuilt when they change.
venv() {
  local home=$cache/$1 stamp file options=()
  shift
  stamp=$({ python3 -VV && cat "$@"; } | cksum)
  if [ -x "$home/bin/python" ] && grep -qsxF "$stamp" "$home/installed"; then return; fi
  python3 -m venv --clear "$home" || die "python3 needs its venv module (python3-venv on Debian)"
  for file in "$@"; do options+=(-r "$file"); done
  "$home/bin/python" -m pip install -q --disable-pip-version-check "${options[@]}"
  echo "$stamp" >"$home/installed"
}

install_python_packages() {
  venv tests tests/requirements.txt tests/clients/requirements.txt
  # The two generations of the A2A SDK have one package name.
  venv a2a-v03 tests/clients/requirements-a2a-v03.txt
  venv a2a-v1 tests/clients/requirements-a2a-v1.txt
  venv otlp tests/requirements-otlp.txt
}

has_node() {
  has npm && node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null
}

install_node_packages() {
  local home=$cache/a2a-js stamp
  if ! has_node; then
    has micromamba || die "Node.js 22 or later is missing: get it from https://nodejs.org"
    micromamba create -q -y -p "$cache/node" --override-channels -c conda-forge 'nodejs=22'
    hash -r
  fi
  stamp=$(cat tests/clients/js/package{,-lock}.json | cksum)
  if grep -qsxF "$stamp" "$home/installed"; then return; fi
  mkdir -p "$home"
  cp tests/clients/js/package{,-lock}.json "$home"
  (cd "$home" && npm ci --no-audit --no-fund --ignore-scripts)
  echo "$stamp" >"$home/installed"
}

install_localstack() {
  "$kit/install.sh" "$cache/localstack"
}

apt_install() {
  local apt="apt-get update -qq && apt-get install -y -qq --no-install-recommends $1"
  has apt-get || return 1
  if [ "$(id -u)" = 0 ]; then sh -c "$apt"; else has sudo && sudo sh -c "$apt"; fi
}

install_jq() {
  if has micromamba; then
    micromamba create -q -y -p "$cache/jq" --override-channels -c conda-forge jq
  elif has brew; then
    brew install jq
  else
    apt_install jq
  fi
}

install_chromium() {
  has "${CONVOKE_CHROMIUM:-chromium}" || has chromium-browser || apt_install chromium ||
    die "cannot install Chromium: install it, or name its program in CONVOKE_CHROMIUM"
}

# The production recipe's test installs it with micromamba, if that is here.
install_nginx() {
  has nginx || has micromamba || apt_install nginx-light || die "cannot install nginx: install it"
}

pytest() {
  CONVOKE_A2A_V03_PYTHON=$cache/a2a-v03/bin/python CONVOKE_A2A_V1_PYTHON=$cache/a2a-v1/bin/python \
    CONVOKE_A2A_JS=$cache/a2a-js CONVOKE_OTLP_RECEIVER=$cache/otlp/bin/ddapm-test-agent \
    "$cache/tests/bin/python" -m pytest -q "$@"
}

test_embedded() {
  pytest -p no:cacheprovider --basetemp "$logs/embedded" \
    tests/cli tests/clients tests/backends tests/models tests/console
}

start_localstack() {
  if [ -z "$given_port" ]; then
    step "Starting LocalStack"
    wait_for install_localstack
    own_port=$(python3 -c 'import socket
print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    "$kit/start.sh" "$cache/localstack" "$own_port"
  fi
  export LOCALSTACK_PORT=${given_port:-$own_port}
  # shellcheck source-path=SCRIPTDIR source=../infra/localstack/env.sh
  . "$kit/env.sh"
}

test_on_localstack() {
  step "The AWS back end's contract, on LocalStack"
  "$cargo" test --workspace --locked -q --lib -- --ignored
  step "End-to-end tests on LocalStack"
  pytest --backend localstack tests/backends tests/console tests/localstack
}

test_with_a_model() {
  has llama-server || die "llama-server is missing: install llama.cpp"
  venv model tests/local_model/requirements.txt
  CONVOKE_MODEL_CACHE=$cache/models PYTHON=$cache/model/bin/python pytest -rP tests/local_model
}

if $wants_limits; then
  install_python_packages
  PYTHONPATH=tests "$cache/tests/bin/python" bench/limits.py
  PYTHONPATH=tests "$cache/tests/bin/python" bench/flows.py
  PYTHONPATH=tests "$cache/tests/bin/python" bench/streams.py
  PYTHONPATH=tests "$cache/tests/bin/python" bench/sizes.py
  exit
fi

if $wants_local && ! has jq; then
  step "Installing jq, which the tests compare Convoke's jq with"
  install_jq || die "cannot install jq: get it from your package manager or https://jqlang.org"
fi

if ! $wants_model && ! $wants_hosted && ! $wants_cost; then install_chromium; fi
if $wants_local; then install_nginx; fi

step "Building, and installing tools in $cache"
in_background install_python_packages
in_background install_node_packages
if $wants_localstack && [ -z "$given_port" ]; then in_background install_localstack; fi
# With the tests, the programs get the same features as in `cargo test`, so nothing compiles twice.
"$cargo" build --workspace --locked --bins --tests
wait_for install_python_packages
wait_for install_node_packages

if $wants_local; then
  step "Rust tests"
  "$cargo" test --workspace --locked -q
fi
# Both suites mostly wait, so they run side by side.
if $wants_local && $wants_localstack; then in_background test_embedded; fi
if $wants_localstack; then start_localstack; fi
if $wants_cost; then PYTHONPATH=tests "$cache/tests/bin/python" bench/cost.py; exit; fi
if $wants_deploy; then pytest --backend localstack tests/deploy; exit; fi
if $wants_localstack; then test_on_localstack; fi
if $wants_local; then
  step "End-to-end tests on the embedded back end"
  if $wants_localstack; then
    wait_for test_embedded
    cat "$logs/test_embedded"
  else
    test_embedded
  fi
fi
if $wants_model; then test_with_a_model; fi
if $wants_hosted; then pytest tests/hosted; fi
step "All tests passed"
