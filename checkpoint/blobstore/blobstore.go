// Package blobstore stores checkpoints in the Azure SDKs' blob format, under lower-case names, where KEDA and any
// SDK's processor can read them. Every write is conditional on the blob's ETag, so a previous owner cannot move a
// checkpoint back.
package blobstore

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/ehbilling/ehbilling/checkpoint"
	"github.com/ehbilling/ehbilling/internal/blobmeta"
)

const (
	blobPrefix = "checkpoint/"

	// The SDKs' keys, and their offset for "before the first event".
	sequenceKey = "sequencenumber"
	offsetKey   = "offset"
	noOffset    = "-1"

	logKey      = "ehbillinghub"
	ledgerKey   = "ehbillingledger"
	revisionKey = "ehbillingrevision"
)

// Store is a checkpoint.Store.
type Store struct{ dir *blobmeta.Dir }

// New returns a consumer group's store. It calls container for each request, so that credentials can be rotated. A
// missing container is created.
func New(container func() *container.Client, namespace, hub, group string) *Store {
	return &Store{blobmeta.New(container, namespace, hub, group)}
}

// List implements checkpoint.Store. Until ehbilling has written partition 0, it also lists other variants of the
// path, where an SDK may have written newer checkpoints.
func (s *Store) List(ctx context.Context) (map[string]checkpoint.Record, error) {
	blobs, err := s.dir.List(ctx, blobPrefix)
	if err != nil {
		return nil, err
	}
	records := map[string]checkpoint.Record{}
	for partition, blob := range blobs {
		records[partition] = toRecord(blob)
	}
	if records["0"].Revision > 0 {
		return records, nil
	}
	others, err := s.dir.ListPathVariants(ctx, blobPrefix)
	for partition, blob := range others {
		if records[partition].Revision == 0 && blob.Modified.After(blobs[partition].Modified) {
			blob.ETag = blobs[partition].ETag // writes still go to the lower-case name
			records[partition] = toRecord(blob)
		}
	}
	return records, err
}

// FindLegacyLayout implements checkpoint.LegacyLayoutFinder.
func (s *Store) FindLegacyLayout(ctx context.Context) (string, error) {
	if found, err := s.dir.HasLegacyLayout(ctx); !found {
		return "", err
	}
	return "the legacy layout of the .NET EventProcessorHost and Azure Functions", nil
}

// Get implements checkpoint.Store.
func (s *Store) Get(ctx context.Context, partition string) (checkpoint.Record, error) {
	blob, err := s.dir.Get(ctx, blobPrefix+partition)
	if err != nil || blob.ETag == "" {
		return checkpoint.Record{}, err
	}
	return toRecord(blob), nil
}

// Put implements checkpoint.Store.
func (s *Store) Put(ctx context.Context, partition string, r checkpoint.Record) (string, error) {
	metadata := map[string]string{
		sequenceKey: strconv.FormatInt(r.Sequence, 10),
		offsetKey:   cmp.Or(r.Offset, noOffset),
		logKey:      r.Log,
		revisionKey: strconv.FormatInt(r.Revision, 10),
	}
	if r.Ledger != "" {
		metadata[ledgerKey] = r.Ledger
	}
	return s.dir.Swap(ctx, blobPrefix+partition, r.Version, metadata, checkpoint.ErrConflict)
}

func toRecord(blob blobmeta.Blob) checkpoint.Record {
	r := checkpoint.Record{Ledger: blob.Metadata[ledgerKey], Modified: blob.Modified, Version: blob.ETag}
	r.Log, r.Position = blob.Metadata[logKey], checkpoint.Beginning
	r.Revision, _ = strconv.ParseInt(blob.Metadata[revisionKey], 10, 64) // absent from an SDK's blob
	// The .NET SDK writes a missing value as an empty string, "no offset" or the minimum int64.
	if sequence, err := strconv.ParseInt(blob.Metadata[sequenceKey], 10, 64); err == nil && sequence >= 0 {
		r.Sequence = sequence
	}
	if offset := blob.Metadata[offsetKey]; offset != "no offset" && !strings.HasPrefix(offset, "-") {
		r.Offset = offset
	}
	return r
}
