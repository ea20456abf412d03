// Runs a model's code. `host` has the three functions that lead out of the interpreter.
// Returns the function by which the host answers a request.
(host, code) => {
  const pending = new Map();
  const request = (operation, params) =>
    new Promise((resolve, reject) => {
      pending.set(host.request(operation, JSON.stringify(params)), { resolve, reject });
    });
  const show = (value) =>
    typeof value === "string" || value instanceof Error ? String(value) : JSON.stringify(value);

  const basics = {
    search: (query, options) => request("search", { query, ...options }),
    describe: (id) => request("describe", { id }),
    call: (id, args) => request("call", { id, args }),
  };
  const tools = new Proxy(basics, {
    get: (_, name) => (Object.hasOwn(basics, name) ? basics[name] : (args) => basics.call(name, args)),
  });
  const log = (...values) => host.print(values.map(show).join(" "));
  const console = { log, info: log, warn: log, error: log };

  const AsyncFunction = (async () => {}).constructor;
  const run = async () => {
    const result = await new AsyncFunction("tools", "openclaw", "console", code)(tools, { tools }, console);
    if (result !== undefined) log(result);
  };
  run().then(
    () => host.end(false, ""),
    (error) => host.end(true, show(error) ?? "it threw nothing"),
  );

  return (id, failed, json) => {
    const { resolve, reject } = pending.get(id);
    pending.delete(id);
    if (failed) reject(new Error(JSON.parse(json)));
    else resolve(JSON.parse(json));
  };
};
