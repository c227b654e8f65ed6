// Drives the real AG-UI client: each line of input is one run, and each line of output is what the client then holds.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agent = new HttpAgent({ threadId: "main", url: "", headers: { Authorization: "Bearer secret" } });
for await (const line of createInterface({ input: process.stdin })) {
  const { url, say, resume, forget } = JSON.parse(line);
  agent.url = url;
  if (forget) agent.setMessages([]);
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  let error = null;
  const subscriber = { onRunErrorEvent: ({ event }) => void (error = event.message) };
  await agent.runAgent({ resume }, subscriber).catch((thrown) => (error = `thrown: ${thrown}`));
  console.log(JSON.stringify({ messages: agent.messages, interrupts: agent.pendingInterrupts, error }));
}
