import { AmqpError } from "./errors.js";
import { annotateMessage } from "./wire.js";

/** @typedef {{sequence: number, offset: number, time: number}} Position */

const SELECTOR = /^amqp\.annotation\.x-opt-(offset|sequence-number|enqueued-time) (>=?) '(1:)?(-?\d+|@latest)'$/;
/** @type {Record<string, keyof Position>} */
const FIELDS = { offset: "offset", "sequence-number": "sequence", "enqueued-time": "time" };
const MAX_READERS_WITHOUT_EPOCH = 5;

/** One partition: its event log and its attached readers. */
export class Partition {
  /** @type {(Position & {bytes: Buffer, messageLength: number})[]} */
  #events = [];
  /** How many events were trimmed. Indexes include them, so trimming does not change a reader's index. */
  #trimmedCount = 0;
  #nextSequence = 0;
  /** Offsets count bytes, as Azure's do, so that tests detect an offset used as a sequence number. */
  #nextOffset = 0;
  /** @type {Position} */
  last = { sequence: -1, offset: -1, time: 0 };
  /** @type {Set<import("./reader.js").Reader>} */
  readers = new Set();
  /** The total number of accepted attaches. */
  attaches = 0;
  /** A geo-replicated partition prefixes its offsets with "1:". */
  isReplicated = false;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
  }

  get isEmpty() {
    return this.#events.length === 0;
  }

  /** The oldest retained sequence number: -1 before any event, one past the last when all are trimmed. */
  get firstSequence() {
    return this.#events[0]?.sequence ?? (this.last.sequence < 0 ? -1 : this.last.sequence + 1);
  }

  /**
   * @param {Buffer} message
   * @param {any} [key]
   */
  append(message, key, time = Date.now()) {
    this.last = { sequence: this.#nextSequence++, offset: this.#nextOffset, time: Math.max(time, this.last.time) };
    const bytes = annotateMessage(message, { ...this.last, offset: this.formatOffset(this.last) }, key);
    this.#events.push({ ...this.last, bytes, messageLength: message.length });
    this.#nextOffset += bytes.length;
    for (const reader of this.readers) reader.scheduleDelivery();
    return this.last;
  }

  /** @param {Position} position */
  formatOffset({ offset }) {
    return this.isReplicated && offset >= 0 ? `1:${offset}` : String(offset);
  }

  /** The retained events lose their partition keys. */
  enableReplication() {
    this.isReplicated = true;
    for (const event of this.#events) {
      event.bytes = annotateMessage(event.bytes.subarray(-event.messageLength), { ...event, offset: this.formatOffset(event) });
    }
  }

  /** @param {number} sequence The first to delete, which the next event reuses. */
  truncate(sequence) {
    this.#events = this.#events.filter((event) => event.sequence < sequence);
    this.#nextSequence = sequence;
    this.last = this.#events.at(-1) ?? this.last;
  }

  /** @param {number} count */
  skip(count) {
    this.#nextSequence += count;
  }

  /** @param {number} sequence The first to keep. */
  trim(sequence) {
    const kept = this.#events.filter((event) => event.sequence >= sequence);
    this.#trimmedCount += this.#events.length - kept.length;
    this.#events = kept;
  }

  /**
   * Returns up to count events starting at index, and the next index. Trimmed events are skipped without an error.
   * @param {number} index
   * @param {number} count
   */
  read(index, count) {
    const from = Math.max(0, index - this.#trimmedCount);
    const events = this.#events.slice(from, from + Math.max(0, count));
    return { events, next: this.#trimmedCount + from + events.length };
  }

  /**
   * The index at which a reader's filter starts.
   * @param {string} selector
   */
  seek(selector) {
    const [, name, operator, prefix, text] = SELECTOR.exec(selector) ?? [];
    if (!name) throw new AmqpError("amqp:not-allowed", `The filter "${selector}" cannot be read.`);
    const end = this.#trimmedCount + this.#events.length;
    if (text === "@latest") return end;
    const field = FIELDS[name];
    const value = Number(text);
    if (this.isReplicated && field === "offset" && value >= 0 && !prefix) {
      throw new AmqpError("com.microsoft:georeplication:invalid-offset", `The offset '${text}' is not valid on a geo-replicated hub.`);
    }
    if (field !== "time" && value > this.last[field]) {
      throw new AmqpError("com.microsoft:argument-error", `The supplied ${name} '${text}' is invalid. The last is '${this.last[field]}'.`);
    }
    const found = this.#events.findIndex((event) => (operator === ">" ? event[field] > value : event[field] >= value));
    return found < 0 ? end : this.#trimmedCount + found;
  }

  /**
   * Attaches reader. If it has an epoch, it evicts the readers of its group whose epoch is absent, lower or equal.
   * @param {import("./reader.js").Reader} reader
   */
  attachReader(reader) {
    const groupReaders = [...this.readers].filter(({ group }) => group === reader.group);
    const higherEpochReader = groupReaders.find(({ epoch }) => epoch !== undefined && epoch > (reader.epoch ?? -Infinity));
    if (higherEpochReader) throw new AmqpError("amqp:link:stolen", `A receiver with the higher epoch ${higherEpochReader.epoch} is attached.`);
    if (reader.epoch !== undefined) {
      for (const other of groupReaders) other.detach("amqp:link:stolen", `A receiver with epoch ${reader.epoch} took over.`);
    } else if (groupReaders.length >= MAX_READERS_WITHOUT_EPOCH) {
      throw new AmqpError("amqp:resource-limit-exceeded", `At most ${MAX_READERS_WITHOUT_EPOCH} receivers may read a partition.`);
    }
    this.readers.add(reader);
    this.attaches++;
  }
}
