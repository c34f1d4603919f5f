// The official MCP client. It lists the tools, calls `shout`, and prints both replies.
// Its arguments are how to negotiate, and then a URL and a key, or a command with its arguments.
import { createRequire } from "node:module";

// The packages are installed outside the repository.
const require = createRequire(`${process.env.CONVOKE_A2A_JS}/`);
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const [mode, target, ...args] = process.argv.slice(2);
const requestInit = { headers: { Authorization: `Bearer ${args[0]}` } };
const transport = target.startsWith("http:")
  ? new StreamableHTTPClientTransport(new URL(target), { requestInit })
  : new StdioClientTransport({ command: target, args });

const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode } });
await client.connect(transport);
const { tools } = await client.listTools();
const result = await client.callTool({ name: "shout", arguments: { words: "grüß dich" } });
console.log(JSON.stringify({ tools, result }));
await client.close();
