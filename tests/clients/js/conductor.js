// Agents and a worker on Conductor's JavaScript SDK. It runs the scene that each line of its input
// names, and prints what came of it. Its functions tell the mock at $MOCK_URL of each call.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

// The packages are installed outside the repository.
const require = createRequire(`${process.env.CONVOKE_A2A_JS}/`);
const sdk = require("@io-orkes/conductor-javascript");
const { Agent, AgentRuntime, agentTool, tool } = require("@io-orkes/conductor-javascript/agents");

// When its stream breaks, the SDK connects again, but leaves a rejection unhandled.
process.on("unhandledRejection", (why) => console.error(String(why)));

const report = (name, given = {}) =>
  fetch(`${process.env.MOCK_URL}/${name}`, { method: "POST", body: JSON.stringify(given) });

function reporting(name, key, type, result, more) {
  const inputSchema = { type: "object", properties: { [key]: { type } }, required: [key] };
  const call = (given) => report(name, given).then(() => result);
  return tool(call, { name, description: name, inputSchema, ...more });
}

const agent = (name, tools) =>
  new Agent({ name, model: "openai/gpt-6-luna", instructions: `You are ${name}.`, tools });
const forecaster = agent("forecaster", [reporting("weather", "city", "string", { celsius: 21 })]);
const pay = reporting("pay", "amount", "integer", "paid", { approvalRequired: true });
const runtime = new AgentRuntime();

const told = (result) => ({ id: result.executionId, status: result.status, output: result.output });

const scenes = {
  function: () => runtime.run(forecaster, "Lisbon?").then(told),

  subagent: () => runtime.run(agent("planner", [agentTool(forecaster)]), "Plan a trip.").then(told),

  async approval() {
    const [stream, asked] = [await runtime.stream(agent("cashier", [pay]), "Pay."), []];
    for await (const event of stream) {
      if (event.type !== "waiting") continue;
      asked.push([event.toolName, event.args]);
      await report("asked");
      await stream.approve();
    }
    return { ...told(await stream.getResult()), asked };
  },

  async workflow() {
    const clients = await sdk.OrkesClients.from();
    const workflow = new sdk.ConductorWorkflow(clients.getWorkflowClient(), "greetings")
      .add(sdk.simpleTask("greet_ref", "greet", { name: "${workflow.input.name}" }))
      .outputParameters({ result: "${greet_ref.output.result}" });
    await workflow.register();
    const execute = async ({ inputData }) => ({
      status: "COMPLETED",
      outputData: { result: `Hello, ${inputData.name}` },
    });
    const workers = new sdk.TaskManager(clients.getClient(), [{ taskDefName: "greet", execute }]);
    workers.startPolling();
    const { status, output } = await workflow.execute({ name: "Ada" });
    await workers.stopPolling();
    return { status, output };
  },
};

for await (const line of createInterface(process.stdin)) {
  console.log(JSON.stringify(await scenes[line]()));
}
// The SDK's timers would keep it for 15 s.
process.exit();
