// One client's connection, in the AMQP 1.0 dialect of Event Hubs. rhea names links from the hub's
// side: a client that reads has a "sender" here. Links are typed any, since their attach is internal to rhea.
import rhea from "rhea";
import { handleManagementRequest } from "./management.js";
import { Reader } from "./reader.js";
import { AmqpError, catchAmqpError } from "./errors.js";
import { types, unpackTransfer } from "./wire.js";

const MAX_MESSAGE_BYTES = 1024 * 1024;
const SETTLED = 1;
const REQUEST_NODE = /(?:^|\/)\$(cbs|management)$/;
const ADDRESS = /^(?:\w+:\/\/[^/]+\/)?([^/]+)(?:\/ConsumerGroups\/([^/]+))?(?:\/Partitions\/([^/]+))?$/i;

const container = rhea.create_container();
container.sasl_server_mechanisms.enable_anonymous();
// Without a listener, one client's protocol error would end the process.
container.on("error", (error) => console.error(error));

export class Client {
  #hub;
  #authorized = false;
  /** @type {any} */
  #connection;

  /**
   * @param {import("./hub.js").Hub} hub
   * @param {import("node:net").Socket} socket
   */
  constructor(hub, socket) {
    this.#hub = hub;
    /** @type {any} */
    const options = { max_frame_size: 65536, tcp_no_delay: true, autoaccept: false };
    const connection = (this.#connection = container.create_connection(options));
    /** @type {Record<string, (context: any) => void>} */
    const handlers = {
      sender_open: ({ sender }) => this.#attach(sender, () => this.#openOutgoing(sender)),
      receiver_open: ({ receiver }) => this.#attach(receiver, () => this.#openIncoming(receiver)),
      // The end of a session or a socket closes its links with no event for each.
      sender_close: ({ sender }) => this.#unregisterReaders((link) => link === sender),
      session_close: ({ session }) => this.#unregisterReaders((link) => link.session === session),
      disconnected: () => {},
    };
    for (const [event, handler] of Object.entries(handlers)) connection.on(event, handler);
    socket.on("close", () => {
      this.#unregisterReaders((link) => link.connection === connection);
      this.#connection.eof(); // A destroyed socket has no "end", which is what stops rhea's heartbeats.
    });
    this.#connection.accept(socket);
  }

  /** @param {(link: any) => boolean} closed */
  #unregisterReaders(closed) {
    for (const reader of this.#hub.readers) if (closed(reader.link)) reader.unregister();
  }

  /**
   * Echoes the attach frame if open succeeds. Otherwise replies with no source or target, and detaches the link.
   * @param {any} link
   * @param {() => void} open
   */
  #attach(link, open) {
    catchAmqpError(
      () => {
        open();
        link.set_source({ address: link.source?.address, filter: link.source?.filter });
        link.set_target({ address: link.target?.address });
        link.local.attach.snd_settle_mode = link.is_sender() ? SETTLED : link.snd_settle_mode;
        link.local.attach.max_message_size = MAX_MESSAGE_BYTES;
      },
      ({ condition, description }) => link.close({ condition, description }),
    );
  }

  /** @param {string} address */
  #resolve(address) {
    if (!this.#authorized) throw new AmqpError("amqp:unauthorized-access", "No valid token was put on this connection.");
    const [, name = address, group, partitionId] = ADDRESS.exec(address) ?? [];
    this.#hub.checkName(name);
    return { group: group?.toLowerCase(), partitionId };
  }

  /** @param {any} link */
  #openOutgoing(link) {
    const address = link.source?.address ?? "";
    if (REQUEST_NODE.test(address)) return;
    const { group, partitionId } = this.#resolve(address);
    if (!this.#hub.groups.has(group)) throw new AmqpError("amqp:not-found", `The messaging entity '${address}' could not be found.`);
    const partition = this.#hub.getPartition(partitionId);
    partition.attachReader(new Reader(link, partition, group));
  }

  /** @param {any} link */
  #openIncoming(link) {
    const address = link.target?.address ?? "";
    const node = REQUEST_NODE.exec(address)?.[1];
    if (node) {
      link.on("message", (/** @type {any} */ { message, delivery }) => {
        delivery.accept();
        this.#handleRequest(node, message);
      });
      return;
    }
    const { partitionId } = this.#resolve(address);
    if (partitionId) this.#hub.getPartition(partitionId);
    link.on("message", (/** @type {any} */ { message, format, delivery }) => {
      const { messages, key } = unpackTransfer(message, format);
      const partition = this.#hub.selectPartition(partitionId, key && String(key.value));
      for (const event of messages) partition.append(event, key);
      delivery.accept();
    });
  }

  /**
   * @param {string} node
   * @param {any} request
   */
  #handleRequest(node, request) {
    /**
     * @param {number} status
     * @param {Record<string, string>} properties
     * @param {unknown} [body]
     */
    const reply = (status, properties, body) =>
      this.#connection
        .find_sender((/** @type {any} */ link) => link.is_open() && [link.target?.address, link.name].includes(request.reply_to))
        ?.send({
          correlation_id: request.message_id,
          application_properties: { "status-code": types.wrap_int(status), ...properties },
          body,
        });
    catchAmqpError(
      () => {
        if (node === "cbs") {
          this.#hub.tokensSeen.push(request.body);
          this.#hub.checkToken(request.body);
          this.#authorized = true;
          reply(202, { "status-description": "Accepted" });
        } else {
          reply(200, { "status-description": "OK" }, handleManagementRequest(this.#hub, request.application_properties));
        }
      },
      ({ status, description, condition }) => reply(status, { "status-description": description, "error-condition": condition }),
    );
  }
}
