// The two workloads as DBOS workflows, each outside call a step. Usage: worker.mjs PORT DATABASE_URL
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { DBOS } from '@dbos-inc/dbos-sdk';
import { chat, delegate, getCard } from '../../calls.mjs';
import * as flows from '../../flows.mjs';

const [port, systemDatabaseUrl] = process.argv.slice(2);
const step = (call) => DBOS.registerStep(call, { name: call.name });
const steps = { getCard: step(getCard), delegate: step(delegate), chat: step(chat), all: (promises) => Promise.all(promises) };
const workflows = new Map(
  Object.entries(flows).map(([name, flow]) => [`/${name}`, DBOS.registerWorkflow((input) => flow(steps, input), { name })]),
);

DBOS.setConfig({ name: 'bench', systemDatabaseUrl, logLevel: 'warn', runAdminServer: false });
await DBOS.launch();

createServer(async (request, reply) => {
  if (request.url === '/health') return reply.end();
  const input = await json(request);
  const run = await DBOS.startWorkflow(workflows.get(request.url), { workflowID: input.requestId })(input);
  reply.end(JSON.stringify(await run.getResult()));
}).listen(Number(port), '127.0.0.1');
