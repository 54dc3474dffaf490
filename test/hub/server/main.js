// The local Event Hubs. It is controlled over HTTP: a POST of {hub, method, args} calls a method of that hub's Namespace.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Hub } from "./hub.js";
import { formatAddress, Namespace } from "./namespace.js";

/** @type {Map<string, any>} Namespaces by address. */
const namespaces = new Map();

/** @param {any} call */
async function dispatchCall({ hub, method, args }) {
  if (method === "create") {
    const namespace = new Namespace(new Hub(args[0], args[1], args[2]));
    const address = await namespace.listen();
    namespaces.set(address, namespace);
    return address;
  }
  const namespace = namespaces.get(hub);
  if (!namespace) throw new Error(`no hub at ${hub}`);
  if (method === "close") namespaces.delete(hub);
  return namespace[method](...args);
}

// The client closes idle connections; if the server did, a request could race with the close.
const control = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
  try {
    response.end(JSON.stringify((await dispatchCall(await json(request))) ?? null));
  } catch (error) {
    response.writeHead(400).end(String(error));
  }
});
control.listen(0, "127.0.0.1", () => console.log(`control on ${formatAddress(control)}`));
