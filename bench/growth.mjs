// How Convoke's cost grows with the size of a run and the number of runs. Usage (from run.sh): growth.mjs OUT
import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { json, request } from './calls.mjs';
import { BASE, fanOutDefinition, register, start } from './engines/convoke/engine.mjs';
import { Host } from './host.mjs';

const MOCK = 'http://127.0.0.1:7000';
const REPEATS = 3;
const CALLERS = 32;
const [out] = process.argv.slice(2);
let jobs = 0;

const step = (type, name, more) => ({ name, taskReferenceName: name, type, ...more });
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en-US');

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

async function serve(name) {
  const [host, data] = [new Host(out), join(out, name)];
  mkdirSync(data, { recursive: true });
  await start(host, data);
  return host;
}

/** Resolves to the time from the request to the run's end, and the length of its log. */
async function measure(name, input) {
  const began = Date.now();
  const id = await request(`${BASE}/api/workflow`, { name, input: { requestId: `job-${++jobs}`, ...input } });
  // A run that ends in its first transaction has its end time before that is committed.
  const accepted = Date.now();
  while ((await json(`${BASE}/api/workflow/${id}/status`)).status === 'RUNNING') await sleep(50);
  const run = await json(`${BASE}/api/workflow/${id}?includeTasks=false`);
  assert.equal(run.status, 'COMPLETED', run.reasonForIncompletion);
  return { ms: Math.max(run.endTime, accepted) - began, bytes: (await json(`${BASE}/api/workflow/${id}/export`)).length };
}

/** `prepare` registers what a size needs, and resolves to the workflow's name and input. */
async function grow(unit, sizes, prepare) {
  const [host, rows] = [await serve(unit), []];
  for (const size of sizes) {
    const [name, input] = await prepare(size);
    const runs = [];
    for (let i = 0; i < REPEATS; i++) runs.push(await measure(name, input));
    rows.push([median(runs.map(({ ms }) => ms)) / size, median(runs.map(({ bytes }) => bytes)) / size]);
  }
  const [[ms, bytes], [laterMs, laterBytes]] = rows;
  console.log(
    `per ${unit}, from ${sizes.map(figure).join(' to ')}: ${figure(ms)} -> ${figure(laterMs)} ms (${figure(laterMs / ms)}x), ` +
      `${figure(bytes)} -> ${figure(laterBytes)} bytes (${figure(laterBytes / bytes)}x)`,
  );
  await host.stop();
}

async function loop(passes) {
  const ask = step('GET_AGENT_CARD', 'card', { inputParameters: { agentUrl: `${MOCK}/agents/risk` } });
  const tasks = [step('DO_WHILE', 'loop', { loopCondition: `$.loop.iteration < ${passes}`, loopOver: [ask] })];
  await register({ name: `loop_${passes}`, tasks, outputParameters: { passes: '${loop.output.iteration}' } });
  return [`loop_${passes}`, {}];
}

async function fork(width) {
  await register(fanOutDefinition(width));
  return [`fan_out_${width}`, { agentUrl: `${MOCK}/agents/risk` }];
}

async function agent(turns) {
  const work = { id: 'work', type: 'agent', goal: `${turns}`, tools: ['sum_numbers'], max_iterations: turns };
  await request(`${BASE}/api/flows/agent`, { model: 'openai/gpt-4o-mini', steps: [work] }, 'PUT');
  return ['agent', {}];
}

async function payload(mebibytes) {
  const echo = step('JSON_JQ_TRANSFORM', 'size', { inputParameters: { text: '${workflow.input.text}', queryExpression: '.text | length' } });
  await register({ name: `payload_${mebibytes}`, tasks: [echo] });
  return [`payload_${mebibytes}`, { text: 'x'.repeat(mebibytes << 20) }];
}

async function startMany(name, count) {
  const ids = [];
  let begun = 0;
  const caller = async () => {
    while (begun++ < count) ids.push(await request(`${BASE}/api/workflow/${name}`, {}));
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
  return ids;
}

async function storedRuns() {
  const host = await serve('stored');
  await register({ name: 'brief', tasks: [step('NOOP', 'only')] });
  const usual = async (work) => {
    const times = [];
    for (let i = 0; i < 301; i++) times.push(await timed(work));
    return median(times);
  };
  const listing = (query) => () => request(`${BASE}/api/workflow/search?query=${encodeURIComponent(query)}`);
  const works = {
    start: () => request(`${BASE}/api/workflow/brief`, {}),
    list: listing(''),
    'list by name and status': listing('workflowType = brief AND status = COMPLETED'),
  };
  const [few, many] = [{}, {}];
  for (const [times, more] of /** @type {const} */ ([[few, 10_000], [many, 90_000]])) {
    await startMany('brief', more);
    for (const [name, work] of Object.entries(works)) times[name] = await usual(work);
  }
  for (const name of Object.keys(works)) {
    console.log(`${name}, from 10,000 to 100,000 stored runs: ${figure(few[name])} -> ${figure(many[name])} ms (${figure(many[name] / few[name])}x)`);
  }
  await host.stop();
}

async function waitingRuns() {
  const [count, minute] = [100_000, 60_000];
  let host = await serve('waiting');
  await register({ name: 'waiting', tasks: [step('HUMAN', 'ask'), step('NOOP', 'after')] });
  const ids = await startMany('waiting', count);
  // Every run has come to rest by the second sweep after its start.
  await sleep(2 * minute + 15_000);
  const before = host.cpuMs();
  await sleep(minute);
  console.log(`${figure(count)} waiting runs: ${figure(host.peakRssMiB())} MiB at the peak; ${host.cpuMs() - before} ms of CPU in a minute`);
  await host.stop();

  const restart = await timed(async () => (host = await serve('waiting')));
  assert.equal((await json(`${BASE}/api/workflow/search?query=status=RUNNING`)).totalHits, count);
  for (const id of ids.filter((_, i) => i % 100 === 0)) {
    assert.equal((await json(`${BASE}/api/tasks/${id}/ask/COMPLETED/sync`, {})).status, 'COMPLETED');
  }
  console.log(`after kill -9: serving in ${figure(restart)} ms with all still waiting, and 1,000 that were answered completed`);
  await host.stop();
}

mkdirSync(out, { recursive: true });
Object.assign(process.env, { OPENAI_BASE_URL: `${MOCK}/v1`, OPENAI_API_KEY: 'unused' });
const mock = new Host(out);
mock.spawn('mock', process.execPath, [fileURLToPath(new URL('mock.mjs', import.meta.url)), 7000, 'salt']);
await mock.until(() => json(`${MOCK}/counts`));
await grow('loop pass', [1000, 10_000], loop);
await grow('branch', [1000, 10_000], fork);
await grow('agent turn', [20, 200], agent);
await grow('MiB of input', [3, 30], payload);
await storedRuns();
await waitingRuns();
process.exit();
