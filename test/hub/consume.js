// Reads with Microsoft's JavaScript SDK and Blob checkpoint store, checkpoints the event LAST_SEQUENCE, and stops.
import { EventHubConsumerClient, earliestEventPosition } from "@azure/event-hubs";
import { BlobCheckpointStore } from "@azure/eventhubs-checkpointstore-blob";
import { ContainerClient, newPipeline } from "@azure/storage-blob";

const { CONNECTION_STRING = "", BLOB_CONNECTION_STRING = "", BLOB_CONTAINER = "", LAST_SEQUENCE } = process.env;
const { url, credential } = new ContainerClient(BLOB_CONNECTION_STRING, BLOB_CONTAINER);
// The client has no option for the API version, and Azurite may not know its default.
const pipeline = newPipeline(credential);
pipeline.factories.unshift({
  create: (next) => ({
    sendRequest(request) {
      request.headers.set("x-ms-version", "2023-11-03");
      return next.sendRequest(request);
    },
  }),
});
const container = new ContainerClient(url, pipeline);
const consumer = new EventHubConsumerClient("$Default", CONNECTION_STRING, new BlobCheckpointStore(container));
const { promise: checkpointed, resolve, reject } = Promise.withResolvers();
const subscription = consumer.subscribe(
  {
    async processEvents(events, context) {
      const last = events.find(({ sequenceNumber }) => sequenceNumber === Number(LAST_SEQUENCE));
      if (last) resolve(await context.updateCheckpoint(last));
    },
    processError: async (error) => reject(error),
  },
  { startPosition: earliestEventPosition },
);
try {
  await checkpointed;
} finally {
  await subscription.close();
  await consumer.close();
}
