/** Keeps one busy reader from starving the others. */
const MAX_EVENTS_PER_TICK = 500;

/** A link that reads one partition. */
export class Reader {
  /** A silent reader stays attached but receives no events. */
  silent = false;
  #deliveryScheduled = false;
  /** rhea spends credit when it writes, not when it queues, so queued events are counted here. */
  #sentCount = 0;
  #index;

  /**
   * @param {any} link
   * @param {import("./partition.js").Partition} partition
   * @param {string} group
   */
  constructor(link, partition, group) {
    this.link = link;
    this.partition = partition;
    this.group = group;
    /** @type {number | undefined} */
    this.epoch = link.properties?.["com.microsoft:epoch"];
    /** @type {string} */
    this.name = link.properties?.["com.microsoft:receiver-name"] ?? "";
    this.#index = partition.seek(link.source.filter?.["apache.org:selector-filter:string"]?.value ?? "");
    link.on("sendable", () => this.scheduleDelivery());
  }

  /** Schedules a delivery for after the attach and any other queued frames have been written. */
  scheduleDelivery() {
    if (this.#deliveryScheduled) return;
    this.#deliveryScheduled = true;
    setImmediate(() => {
      this.#deliveryScheduled = false;
      if (!this.silent && this.partition.readers.has(this)) this.#deliver();
    });
  }

  #deliver() {
    const { link } = this;
    const credit = link.delivery_count + link.credit - this.#sentCount;
    const { events, next } = this.partition.read(this.#index, Math.min(credit, link.session.outgoing.available(), MAX_EVENTS_PER_TICK));
    if (events.length === 0) return;
    this.#index = next;
    this.#sentCount += events.length;
    // rhea writes frame by frame on the next tick; corking makes that one system call.
    link.connection.socket.cork();
    for (const { bytes } of events) link.send(bytes, undefined, 0);
    process.nextTick(() => link.connection.socket.uncork());
    this.scheduleDelivery();
  }

  unregister() {
    this.partition.readers.delete(this);
  }

  /**
   * @param {string} condition
   * @param {string} description
   */
  detach(condition, description) {
    this.unregister();
    this.link.close({ condition, description });
  }
}
