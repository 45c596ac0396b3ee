// A chat with a model that gets its tools from the gateway. See docs/frameworks.md.
//
// npm install @modelcontextprotocol/client openai
// node examples/agent_typescript.mts notes

import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import OpenAI from "openai";

const {
  POLYCHROME_GATEWAY: GATEWAY,
  POLYCHROME_NAMESPACE: NAMESPACE = "default",
  POLYCHROME_TOKEN_FILE: TOKEN_FILE,
  MODEL = "gpt-5.6-luna",
  APPROVAL_WAIT: WAIT = "20",
} = process.env;
if (!GATEWAY || !TOKEN_FILE) throw new Error("Set POLYCHROME_GATEWAY and POLYCHROME_TOKEN_FILE.");
const TIMEOUT = (Number(WAIT) + 70) * 1000; // A call may wait for approval, then run for a minute.
const MAX_TURNS = 10;

const conversation = randomUUID();
const enable = process.argv.slice(2).join(",");
const query = new URLSearchParams({ enable, conversation, wait: WAIT });
const url = new URL(`${GATEWAY}/namespaces/${NAMESPACE}/mcp?${query}`);
// The token is read for each request, since the file is renewed before the token expires.
const authProvider = { token: async () => (await readFile(TOKEN_FILE, "utf8")).trim() };
const gateway = new Client({ name: "assistant", version: "1.0.0" });
await gateway.connect(new StreamableHTTPClientTransport(url, { authProvider }));

const tools = (await gateway.listTools()).tools.map(({ name, description, inputSchema }) => ({
  type: "function" as const,
  function: { name, description, parameters: inputSchema },
}));
const openai = new OpenAI();
const messages: OpenAI.ChatCompletionMessageParam[] = [];

async function answer(request: string): Promise<string | null> {
  messages.push({ role: "user", content: request });
  for (let turn = 0; turn < MAX_TURNS; turn++) {
    const completion = await openai.chat.completions.create({ model: MODEL, messages, tools });
    const { message } = completion.choices[0];
    messages.push(message);
    if (!message.tool_calls?.length) return message.content;
    for (const call of message.tool_calls.filter((each) => each.type === "function")) {
      const params = { name: call.function.name, arguments: JSON.parse(call.function.arguments) };
      // A refusal such as ApprovalPending is a result too. Its text tells the model what to do.
      const { content } = await gateway.callTool(params, { timeout: TIMEOUT });
      const texts = content.map((block) => (block.type === "text" ? block.text : `[${block.type}]`));
      messages.push({ role: "tool", tool_call_id: call.id, content: texts.join("\n") });
    }
  }
  return `The model gave no answer in ${MAX_TURNS} turns.`;
}

console.log(`Conversation ${conversation}. Type a request, or Ctrl-D to end.`);
for await (const request of createInterface({ input: process.stdin })) {
  console.log(await answer(request));
}
await gateway.close();
