// Package processor runs a handler on the events of a source.
//
// Invariant: a stream's watermark never passes an event until every call for that event has returned nil. After a
// stop, an error or a crash the event is read again, so a handler must tolerate duplicates.
//
// Calls of one lane run sequentially in the order they were fed, across all streams of a Processor. Other calls
// run concurrently, up to Config.Concurrency. Only unfinished events count toward the window, so a slow call
// delays the watermark but not the events after it.
//
// Calls may first pass through a BatchFilter, which removes duplicates a batch at a time.
//
// Packages eventhubs, kafka and rabbitmq each implement Source, and open one Stream for each partition that they
// own.
package processor
