// Small servers on loopback for the gateway to talk to. Each function gives the config that names its server.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

async function serve(answer) {
  const server = createServer(async (request, response) =>
    answer(request.url, JSON.parse((await text(request)) || "{}"), response),
  );
  server.on("connection", (socket) => socket.unref());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** A Telegram bot to which each of these people has written. It can send only to them. */
export async function telegram(...names) {
  const updates = names.map((first_name, index) => {
    const id = 101 + index;
    const [from, chat] = [
      { id, is_bot: false, first_name },
      { id, type: "private" },
    ];
    return { update_id: id, message: { message_id: id, date: Math.floor(Date.now() / 1000), from, chat, text: "hi" } };
  });
  const apiRoot = await serve((path, body, response) => {
    const ok = (result) => response.end(JSON.stringify({ ok: true, result }));
    const unread = updates.filter((it) => it.update_id >= (body.offset ?? 0));
    if (path.endsWith("/getMe")) return ok({ id: 1, is_bot: true, first_name: "Bot", username: "test_bot" });
    // With nothing to give, a long poll stays open.
    if (path.endsWith("/getUpdates")) return (unread.length > 0 || !body.timeout) && ok(unread);
    if (!path.endsWith("/sendMessage")) return ok(true);
    if (updates.some((it) => it.message.chat.id === Number(body.chat_id))) return ok({ message_id: 1 });
    response.writeHead(400).end('{"ok":false,"error_code":400,"description":"chat not found"}');
  });
  return { channels: { telegram: { botToken: "1:dummy", apiRoot } } };
}

/** A model that answers `delegate <label>` with a task for the scripted agent, which runs until it is cancelled. */
export async function delegatingModel() {
  const baseUrl = await serve((_, { messages }, response) => {
    const last = messages.at(-1);
    const label = last.role === "user" && JSON.stringify(last.content).match(/delegate (\w+)/)?.[1];
    const task = { task: '["AwaitCancel"]', label, runtime: "acp", agentId: "scripted" };
    const call = {
      index: 0,
      id: label,
      type: "function",
      function: { name: "sessions_spawn", arguments: JSON.stringify(task) },
    };
    const chunks = [
      { delta: label ? { role: "assistant", tool_calls: [call] } : { role: "assistant", content: "Done." } },
      { delta: {}, finish_reason: label ? "tool_calls" : "stop" },
    ];
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const chunk of chunks) response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...chunk }] })}\n\n`);
    response.end("data: [DONE]\n\n");
  });
  return {
    models: { providers: { lab: { baseUrl: `${baseUrl}/v1`, models: [{ id: "one" }] } } },
    agents: { defaults: { model: { primary: "lab/one" } } },
  };
}
