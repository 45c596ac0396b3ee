// Lists and calls tools with an official TypeScript client, from JSON on stdin to JSON on stdout.
import { json } from "node:stream/consumers";

const { version, mode, url, transport, headers, calls } = await json(process.stdin);
const v1 = ["index", "sse", "streamableHttp"].map((it) => `@modelcontextprotocol/sdk/client/${it}.js`);
const modules = version === 1 ? v1 : ["@modelcontextprotocol/client"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));

const Transport = transport === "sse" ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
const client = new sdk.Client({ name: "interop", version: "0" }, { versionNegotiation: { mode } });
await client.connect(new Transport(new URL(url), { requestInit: { headers } }));

const tools = [];
let cursor;
do {
  const page = await client.listTools(cursor ? { cursor } : undefined);
  tools.push(...page.tools);
  cursor = page.nextCursor;
} while (cursor);

const results = [];
for (const [name, args] of calls) {
  const result = client.callTool({ name, arguments: args });
  results.push(await result.catch((error) => ({ raised: error.message })));
}
await client.close();
console.log(JSON.stringify({ tools, results }));
