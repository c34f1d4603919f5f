// Postgres with its default settings, and one process with the DBOS library.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { json, request } from '../../calls.mjs';

const [PORT, POSTGRES_PORT] = [8080, 5432];
const program = (name) => join(process.env.BENCH_PEERS, 'postgres/bin', name);
// Postgres will not run as root, which the benchmark is in its network namespace.
const asUser = (name, ...args) => ['--map-user=1000', '--map-group=1000', program(name), ...args];

/** Making the cluster is part of installing Postgres, so it is kept out of the cold start. */
export async function build(out) {
  execFileSync('unshare', asUser('initdb', '--auth=trust', '--username=bench', '--encoding=UTF8', join(out, 'data')));
}

export async function start(host, dir) {
  host.spawn('postgres', 'unshare', asUser('postgres', '-D', dir, '-h', '127.0.0.1', '-p', POSTGRES_PORT, '-k', ''));
  await host.until(() => execFileSync(program('pg_isready'), ['-h', '127.0.0.1', '-p', `${POSTGRES_PORT}`, '-U', 'bench']));
  const database = `postgres://bench@127.0.0.1:${POSTGRES_PORT}/postgres`;
  host.spawn('worker', process.execPath, [fileURLToPath(new URL('worker.mjs', import.meta.url)), PORT, database], {
    NODE_ENV: 'production',
  });
  await host.until(() => request(`http://127.0.0.1:${PORT}/health`));

  const sdk = JSON.parse(readFileSync(join(host.peers, 'node_modules/@dbos-inc/dbos-sdk/package.json'), 'utf8')).version;
  const postgres = readFileSync(join(dir, 'PG_VERSION'), 'utf8').trim();
  const run = (name) => (input) => json(`http://127.0.0.1:${PORT}/${name}`, input);
  return {
    about: `DBOS ${sdk} for TypeScript, on Postgres ${postgres} with its default settings (fsync on)`,
    runReview: run('review'),
    runFanOut: run('fanOut'),
  };
}
