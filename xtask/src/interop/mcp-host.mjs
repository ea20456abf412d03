// The official SDK's client on `drover mcp serve`. Each line of stdin is a tool call, and gets a line
// of stdout with the result. The first line out lists the tools.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";

const client = new Client({ name: "interop", version: "1" });
client.onerror = (error) => {
  throw error;
};
await client.connect(new StdioClientTransport({ command: process.argv[1], args: ["mcp", "serve"] }));
const { tools } = await client.listTools();
console.log(JSON.stringify(tools.map((tool) => tool.name)));

for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  const { inputSchema } = tools.find((tool) => tool.name === call.name);
  const checked = new AjvJsonSchemaValidator().getValidator(inputSchema)(call.arguments);
  if (!checked.valid) throw new Error(`${call.name}: ${checked.errorMessage}`);
  console.log(JSON.stringify(await client.callTool(call)));
}
await client.close();
