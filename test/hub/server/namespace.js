import { once } from "node:events";
import { createServer } from "node:net";
import { Client } from "./client.js";
import { encodeDataMessage, types } from "./wire.js";

/** A hub on a port of its own, so that its outages affect no other hub. The Go wrapper calls these methods by name. */
export class Namespace {
  #hub;
  #down = false;
  /** @type {Set<import("node:net").Socket>} */
  #sockets = new Set();
  #listener = createServer((socket) => {
    if (this.#down) {
      socket.resetAndDestroy();
      return;
    }
    this.#sockets.add(socket.on("close", () => this.#sockets.delete(socket)));
    new Client(this.#hub, socket);
  });

  /** @param {import("./hub.js").Hub} hub */
  constructor(hub) {
    this.#hub = hub;
  }

  async listen() {
    await once(this.#listener.listen(0, "127.0.0.1"), "listening");
    return formatAddress(this.#listener);
  }

  close() {
    this.#listener.close();
    this.cutConnections();
  }

  /**
   * @param {{body: string, message?: string, partition?: string, key?: string, integerKey?: number, time?: number}[]} events
   *   body and message are in base64.
   */
  publish(events) {
    return events.map(({ body, message, partition: id, key, integerKey, time }) => {
      const partition = this.#hub.selectPartition(id, key);
      const bytes = message ? Buffer.from(message, "base64") : encodeDataMessage(Buffer.from(body, "base64"));
      const position = partition.append(bytes, integerKey ? types.wrap_long(integerKey) : key && types.wrap_string(key), time);
      return { partition: partition.id, sequence: position.sequence, offset: partition.formatOffset(position) };
    });
  }

  partitions() {
    return this.#hub.partitions.map(({ id, firstSequence, last, readers, attaches }) => ({
      id,
      firstSequence,
      lastSequence: last.sequence,
      attaches,
      readers: [...readers].map(({ group, name, epoch }) => ({ group, name, epoch })),
    }));
  }

  dropLinks() {
    for (const reader of this.#hub.readers) reader.detach("amqp:link:detach-forced", "The link was dropped.");
  }

  silenceLinks() {
    for (const reader of this.#hub.readers) reader.silent = true;
  }

  cutConnections() {
    for (const socket of this.#sockets) socket.destroy();
    for (const reader of this.#hub.readers) reader.unregister();
  }

  /** @param {boolean} down */
  setDown(down) {
    this.#down = down;
    if (down) this.cutConnections();
  }

  /**
   * @param {string} id
   * @param {number} sequence
   */
  trim(id, sequence) {
    this.#hub.getPartition(id).trim(sequence);
  }

  /**
   * @param {string} id
   * @param {number} count
   */
  skip(id, count) {
    this.#hub.getPartition(id).skip(count);
  }

  enableReplication() {
    this.cutConnections();
    for (const partition of this.#hub.partitions) partition.enableReplication();
  }

  /**
   * @param {string} id
   * @param {number} sequence
   */
  forcePromotion(id, sequence) {
    this.cutConnections();
    this.#hub.getPartition(id).truncate(sequence);
  }

  /** @param {number} count */
  addPartitions(count) {
    this.#hub.addPartitions(count);
  }

  /** @param {number} partitionCount */
  recreate(partitionCount) {
    this.cutConnections();
    this.#hub.recreate(partitionCount);
  }

  /** @param {string} name */
  addGroup(name) {
    this.#hub.groups.add(name.toLowerCase());
  }

  /** @param {string} key */
  setKey(key) {
    this.#hub.key = key;
  }

  /** @param {string[]} tokens */
  acceptTokens(tokens) {
    this.#hub.acceptedTokens = new Set(tokens);
  }

  tokensSeen() {
    return this.#hub.tokensSeen;
  }
}

/** @param {import("node:net").Server} listener */
export function formatAddress(listener) {
  const { address, port } = /** @type {import("node:net").AddressInfo} */ (listener.address());
  return `${address}:${port}`;
}
