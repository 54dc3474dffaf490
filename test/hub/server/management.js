import { AmqpError } from "./errors.js";
import { types } from "./wire.js";

/**
 * Handles a request to $management. Numbers are wrapped because the Go SDK accepts only signed types.
 * @param {import("./hub.js").Hub} hub
 * @param {Record<string, string>} request
 */
export function handleManagementRequest(hub, request) {
  hub.checkToken(request.security_token ?? "");
  hub.checkName(request.name ?? "");
  if (request.type === "com.microsoft:eventhub") {
    return {
      name: hub.name,
      created_at: types.wrap_timestamp(hub.createdAt),
      partition_count: types.wrap_int(hub.partitions.length),
      partition_ids: types.wrap_array(hub.partitions.map(({ id }) => id), types.Str8.typecode),
      georeplication_factor: types.wrap_int(hub.partitions[0].isReplicated ? 2 : 1),
    };
  }
  if (request.type !== "com.microsoft:partition") throw new AmqpError("amqp:not-implemented", `Cannot read '${request.type}'.`);
  const partition = hub.getPartition(request.partition);
  return {
    name: hub.name,
    partition: partition.id,
    begin_sequence_number: types.wrap_long(partition.firstSequence),
    last_enqueued_sequence_number: types.wrap_long(partition.last.sequence),
    last_enqueued_offset: partition.formatOffset(partition.last),
    last_enqueued_time_utc: types.wrap_timestamp(partition.last.time),
    is_partition_empty: partition.isEmpty,
  };
}
