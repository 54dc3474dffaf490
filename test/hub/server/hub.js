import { createHmac } from "node:crypto";
import { crc32 } from "node:zlib";
import { Partition } from "./partition.js";
import { AmqpError } from "./errors.js";

/** An event hub, alone in its namespace: partitions, groups and credentials. Namespace owns the sockets. */
export class Hub {
  /** @type {Partition[]} */
  partitions = [];
  createdAt = 0;
  groups = new Set(["$default"]);
  /** @type {Set<string>} Entra tokens that the hub accepts. */
  acceptedTokens = new Set();
  /** @type {string[]} */
  tokensSeen = [];
  #roundRobinIndex = 0;

  /**
   * @param {string} name
   * @param {string} key The shared access key.
   * @param {number} partitionCount
   */
  constructor(name, key, partitionCount) {
    this.name = name;
    this.key = key;
    this.recreate(partitionCount);
  }

  get readers() {
    return this.partitions.flatMap(({ readers }) => [...readers]);
  }

  /** @param {number} partitionCount */
  recreate(partitionCount) {
    this.partitions = [];
    this.createdAt = Math.max(Date.now(), this.createdAt + 1);
    this.addPartitions(partitionCount);
  }

  /** @param {number} count */
  addPartitions(count) {
    for (let i = 0; i < count; i++) this.partitions.push(new Partition(String(this.partitions.length)));
  }

  /** @param {string} id */
  getPartition(id) {
    const partition = this.partitions.find((candidate) => candidate.id === id);
    if (!partition) throw new AmqpError("com.microsoft:argument-out-of-range", `There is no partition '${id}'.`);
    return partition;
  }

  /**
   * Returns the partition with the given id, or else selects one by the hash of key, or else round-robin.
   * @param {string} [id]
   * @param {string} [key]
   */
  selectPartition(id, key) {
    return id ? this.getPartition(id) : this.partitions[(key ? crc32(key) : this.#roundRobinIndex++) % this.partitions.length];
  }

  /** @param {string} name */
  checkName(name) {
    if (name.toLowerCase() !== this.name) {
      throw new AmqpError("amqp:not-found", `The messaging entity '${name}' could not be found.`, 404);
    }
  }

  /** @param {string} token */
  checkToken(token) {
    if (!this.acceptedTokens.has(token) && !this.#isSigned(token)) {
      throw new AmqpError("amqp:unauthorized-access", "InvalidSignature: the token is not valid for this namespace.", 401);
    }
  }

  /** @param {string} token */
  #isSigned(token) {
    // The audience is signed as it was sent, so it must not be decoded.
    const fields = Object.fromEntries(token.replace("SharedAccessSignature ", "").split("&").map((field) => field.split("=")));
    const signature = createHmac("sha256", this.key).update(`${fields.sr}\n${fields.se}`).digest("base64");
    return signature === decodeURIComponent(fields.sig) && Number(fields.se) * 1000 > Date.now();
  }
}
