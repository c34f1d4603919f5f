#!/usr/bin/env bash
# Builds Convoke, installs its peers, and measures. docs/performance.md has the method.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

usage() {
  cat <<'TEXT'
usage: bench/run.sh [ENGINE... | growth | limits | aws]

  ENGINE...  the same work on each of direct, restate, dbos, temporal and convoke; by default, restate and convoke.
             It gives the median of 5 rounds, or of $ROUNDS
  growth     how Convoke's cost grows with the size of a run and the number of runs
  limits     a budget's CPU, the memory of 10,000 calls at once, fan-outs, a rehearsal, streams, long runs and large data
  aws        the AWS requests of one run on LocalStack, and their price

It needs Linux, Node.js 20, unshare and ip; for DBOS and Temporal, also micromamba. Use an idle machine.
Peers and data go in ${XDG_CACHE_HOME:-~/.cache}/convoke/bench. CONVOKE_BIN names a build to measure.
TEXT
}
die() { echo "run.sh: $*" >&2; exit 2; }

case "$*" in
  "") set -- restate convoke ;;
  -h | --help) usage; exit ;;
  aws) exec "$here/../tests/run.sh" cost ;;
  growth | limits) ;;
  *) for engine; do [ -f "$here/engines/$engine/engine.mjs" ] || { usage >&2; exit 2; }; done ;;
esac

isolate=(unshare -n)
[ "$(id -u)" = 0 ] || isolate+=(--map-root-user)
"${isolate[@]}" ip link set lo up || die "needs unshare, ip and the right to create a network namespace"
# Restate's check for updates has no switch, so everything runs with loopback alone.
isolated() { "${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' - node "$@"; }

if [ -z "${CONVOKE_BIN:-}" ]; then
  (cd "$here/.." && cargo build --release --locked)
  CONVOKE_BIN=${CARGO_TARGET_DIR:-$here/../target}/release/convoke
fi
CONVOKE_BIN=$(realpath "$CONVOKE_BIN")
BENCH_PEERS=${XDG_CACHE_HOME:-$HOME/.cache}/convoke/bench
export CONVOKE_BIN BENCH_PEERS
[ "$1" != limits ] || exec "$here/../tests/run.sh" limits

mkdir -p "$BENCH_PEERS"
cp "$here/package.json" "$BENCH_PEERS"
# No install scripts: the binaries are prebuilt, and one of the scripts reports analytics.
(cd "$BENCH_PEERS" && npm install --silent --ignore-scripts --no-audit --no-fund --no-package-lock)
if [[ " $* " = *" temporal "* ]] && [ ! -x "$BENCH_PEERS/temporal/bin/temporal" ]; then
  micromamba create -y -q -p "$BENCH_PEERS/temporal" --override-channels -c conda-forge temporalio-cli=1.7.0
fi
if [[ " $* " = *" dbos "* ]] && [ ! -x "$BENCH_PEERS/postgres/bin/postgres" ]; then
  micromamba create -y -q -p "$BENCH_PEERS/postgres" --override-channels -c conda-forge postgresql=18.6
fi

# The sources run from a copy, where Node finds the installed packages.
work=$(mktemp -d "$BENCH_PEERS/run.XXXXXX")
cp -r "$here"/*.mjs "$here/review.json" "$here/engines" "$work"
status=0
if [ "$1" = growth ]; then
  isolated "$work/growth.mjs" "$work/out" || status=1
else
  for round in $(seq "${ROUNDS:-5}"); do
    for engine; do isolated "$work/driver.mjs" "$engine" "$work/out/$round/$engine" || status=1; done
  done
  node "$work/report.mjs" "$work/out" "$@"
fi
if [ $status = 0 ]; then rm -rf "$work"; else echo "run.sh: it failed; the logs are under $work/out" >&2; fi
exit $status
