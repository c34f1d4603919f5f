// A chat front end on the official AG-UI client. It says each argument in turn, as an answer if a
// question is open, and prints a line for each: what it heard, and the messages that it then has.
import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";

// The packages are installed outside the repository.
const require = createRequire(`${process.env.CONVOKE_A2A_JS}/`);
const { HttpAgent, buildResumeArray } = require("@ag-ui/client");

const [url, key, ...lines] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId: "t", headers: { Authorization: `Bearer ${key}` } });

for (const content of lines) {
  const [asked, heard] = [agent.pendingInterrupts, []];
  const answers = asked.map(({ id }) => [id, { status: "resolved", payload: content }]);
  if (asked.length === 0) agent.addMessage({ id: randomUUID(), role: "user", content });
  const resume = asked.length ? buildResumeArray(asked, Object.fromEntries(answers)) : undefined;
  await agent.runAgent({ resume }, { onEvent: ({ event }) => void heard.push(event) });
  console.log(JSON.stringify({ heard, messages: agent.messages, asks: agent.pendingInterrupts }));
}
