// Events stay encoded from sender to reader, because decoding loses AMQP types.
import rhea from "rhea";

/** @type {any} rhea's typings leave out most of its codec. */
export const types = rhea.types;

const ANNOTATIONS = 0x72;
const DATA = 0x75;
const BATCH_FORMAT = 0x80013700;

/** @type {WeakMap<object, Buffer>} rhea decodes a single message before passing it to the handler. */
const rawBytesByMessage = new WeakMap();
const decode = rhea.message.decode;
rhea.message.decode = (bytes) => {
  const message = decode(bytes);
  rawBytesByMessage.set(message, bytes);
  return message;
};

/**
 * @param {Buffer} bytes
 * @returns {Generator<{code: number, start: number, section: any}>}
 */
function* parseSections(bytes) {
  const reader = new types.Reader(bytes);
  while (reader.remaining()) {
    const start = reader.position;
    const section = reader.read();
    yield { code: section.descriptor.value, start, section };
  }
}

/**
 * Returns the AMQP bare message: bytes without the header and annotation sections.
 * @param {Buffer} bytes
 */
function stripAnnotations(bytes) {
  return bytes.subarray(parseSections(bytes).find(({ code }) => code > ANNOTATIONS)?.start ?? bytes.length);
}

/**
 * Splits what a sender transferred into bare messages and their partition key.
 * @param {any} message
 * @param {number | undefined} format
 * @returns {{messages: Buffer[], key: any}} The key keeps its AMQP type.
 */
export function unpackTransfer(message, format) {
  const bytes = rawBytesByMessage.get(message) ?? message;
  const parts = [...parseSections(bytes)];
  /** @type {any[]} Alternating keys and values. */
  const annotations = parts.find(({ code }) => code === ANNOTATIONS)?.section.value ?? [];
  const key = annotations.find((_, i) => i % 2 === 1 && annotations[i - 1].value === "x-opt-partition-key");
  const messages =
    format === BATCH_FORMAT ? parts.filter(({ code }) => code === DATA).map(({ section }) => section.value) : [bytes];
  return { messages: messages.map(stripAnnotations), key };
}

/**
 * Encodes one section. The result is valid until the next call.
 * @param {number} code
 * @param {any} value
 * @returns {Buffer}
 */
function encodeSection(code, value) {
  const writer = new types.Writer(encodeBuffer);
  writer.write(types.described_nc(types.wrap_ulong(code), value));
  return writer.toBuffer();
}
const encodeBuffer = Buffer.alloc(4096);

/**
 * A bare message whose body is one data section.
 * @param {Buffer} body
 */
export function encodeDataMessage(body) {
  return Buffer.from(encodeSection(DATA, types.wrap_binary(body)));
}

/**
 * Prefixes a bare message with the annotations that carry its position and partition key.
 * @param {Buffer} message
 * @param {{sequence: number, offset: string, time: number}} position
 * @param {any} [key]
 */
export function annotateMessage(message, { sequence, offset, time }, key) {
  const annotations = types.wrap_symbolic_map({
    "x-opt-sequence-number": types.wrap_long(sequence),
    "x-opt-offset": offset,
    "x-opt-enqueued-time": types.wrap_timestamp(time),
    ...(key && { "x-opt-partition-key": key }),
  });
  return Buffer.concat([encodeSection(ANNOTATIONS, annotations), message]);
}
