// Publishes the JSON array on standard input with Microsoft's JavaScript SDK, one event for each element.
import { json } from "node:stream/consumers";
import { EventHubProducerClient } from "@azure/event-hubs";

const bodies = /** @type {unknown[]} */ (await json(process.stdin));
const producer = new EventHubProducerClient(process.env.CONNECTION_STRING ?? "", { retryOptions: { maxRetries: 0 } });
try {
  const partitionIds = await producer.getPartitionIds();
  const byPartition = Map.groupBy(bodies, (_, i) => partitionIds[i % partitionIds.length]);
  for (const [partitionId, partitionBodies] of byPartition) {
    await producer.sendBatch(partitionBodies.map((body) => ({ body })), { partitionId });
  }
} finally {
  await producer.close();
}
