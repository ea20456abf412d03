// A company's proxy, which opens TLS with its own certificate. It plays every provider: it hands out
// tokens, and passes each call of a model on to the scripted one. It prints what it is asked for.
//
// Arguments: the scripted model's address, the key's file, the certificate's file.

import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";
import { crc32 } from "node:zlib";

const [model, key, cert] = process.argv.slice(1);

/** Bedrock sends each event in a binary frame of its own. */
function awsFrame(event) {
  const header = (name, value) => Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]);
  const word = (number) => Buffer.from(number.toString(16).padStart(8, "0"), "hex");
  const summed = (...parts) => Buffer.concat([...parts, word(crc32(Buffer.concat(parts)))]);
  const headers = Buffer.concat([header(":event-type", "chunk"), header(":message-type", "event")]);
  const payload = Buffer.from(JSON.stringify({ bytes: btoa(event) }));
  return summed(summed(word(16 + headers.length + payload.length), word(headers.length)), headers, payload);
}

async function answer(request, response) {
  const { url, headers } = request;
  let body = (await buffer(request)).toString();
  console.log(headers.host, url, headers.authorization ?? headers["x-api-key"] ?? headers["x-goog-api-key"] ?? "");
  if (url.endsWith("/token")) {
    const token = { access_token: "fresh-token", refresh_token: "next-refresh", expires_in: 3600, scope: "user:inference" };
    return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(token));
  }
  const isBedrock = url.endsWith("/invoke-with-response-stream");
  if (isBedrock) body = JSON.stringify({ ...JSON.parse(body), stream: true });
  const path = isBedrock || url.includes("awPredict") ? "/v1/messages" : url;
  const reply = await fetch(model + path, { method: "POST", body });
  const text = await reply.text();
  const type = isBedrock ? "application/vnd.amazon.eventstream" : reply.headers.get("content-type");
  const frames = () => Buffer.concat([...text.matchAll(/^data: (.*)$/gm)].map((it) => awsFrame(it[1])));
  response.writeHead(reply.status, { "content-type": type }).end(isBedrock ? frames() : text);
}

const providers = https.createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (request, response) =>
  answer(request, response).catch(() => response.destroy()),
);
providers.on("upgrade", (_, socket) => socket.end("HTTP/1.1 426 Upgrade Required\r\ncontent-length: 0\r\n\r\n"));
const proxy = http.createServer((_, response) => response.writeHead(403).end());
proxy.on("connect", (_, socket) => {
  socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
  providers.emit("connection", socket);
});
proxy.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${proxy.address().port}`));
