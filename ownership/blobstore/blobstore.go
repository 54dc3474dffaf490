// Package blobstore stores claims in the Azure SDKs' ownership blobs, and members under a separate prefix that no
// SDK lists. The blob's ETag is the source of truth.
package blobstore

import (
	"context"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/ehbilling/ehbilling/internal/blobmeta"
	"github.com/ehbilling/ehbilling/ownership"
)

const (
	claimsPrefix  = "ownership/"
	membersPrefix = "members/"
	ownerKey      = "ownerid"
	processKey    = "ehbillingprocess"
)

// Store is an ownership.Store.
type Store struct{ dir *blobmeta.Dir }

// New returns a consumer group's store. It calls container for each request, so that credentials can be rotated. A
// missing container is created.
func New(container func() *container.Client, namespace, hub, group string) *Store {
	return &Store{blobmeta.New(container, namespace, hub, group)}
}

// List implements ownership.Store, with one request for each 5,000 blobs.
func (s *Store) List(ctx context.Context) (ownership.Listing, error) {
	blobs, err := s.dir.List(ctx, "")
	listing := ownership.Listing{Claims: map[string]ownership.Claim{}, Members: map[string]ownership.Claim{}}
	for name, blob := range blobs {
		claim := toClaim(blob)
		if partition, ok := strings.CutPrefix(name, claimsPrefix); ok {
			listing.Claims[partition] = claim
		} else if name == getMemberBlobName(claim.Owner) {
			listing.Members[claim.Owner] = claim
		}
	}
	return listing, err
}

// AllClaims returns the claims under every variant of the group's path, because the Go SDK's processor does not
// convert the path to lower case.
func (s *Store) AllClaims(ctx context.Context) (claims []ownership.Claim, err error) {
	for _, list := range []func(context.Context, string) (map[string]blobmeta.Blob, error){s.dir.List, s.dir.ListPathVariants} {
		blobs, err := list(ctx, claimsPrefix)
		if err != nil {
			return nil, err
		}
		for _, blob := range blobs {
			claims = append(claims, toClaim(blob))
		}
	}
	return claims, nil
}

// Get implements ownership.Store.
func (s *Store) Get(ctx context.Context, partition string) (ownership.Claim, error) {
	blob, err := s.dir.Get(ctx, claimsPrefix+partition)
	return toClaim(blob), err
}

// Swap implements ownership.Store.
func (s *Store) Swap(ctx context.Context, partition string, c ownership.Claim) (string, error) {
	return s.dir.Swap(ctx, claimsPrefix+partition, c.Version, toMetadata(c), ownership.ErrConflict)
}

// Announce implements ownership.Store.
func (s *Store) Announce(ctx context.Context, c ownership.Claim) error {
	return s.dir.Put(ctx, getMemberBlobName(c.Owner), toMetadata(c))
}

// Leave implements ownership.Store.
func (s *Store) Leave(ctx context.Context, id string) error {
	return s.dir.Delete(ctx, getMemberBlobName(id))
}

// Probe checks each permission that the store needs by writing, listing and deleting a temporary blob.
func (s *Store) Probe(ctx context.Context) error {
	const name = "probe"
	if err := s.dir.Put(ctx, name, nil); err != nil {
		return err
	}
	if _, err := s.dir.List(ctx, name); err != nil {
		return err
	}
	return s.dir.Delete(ctx, name)
}

func getMemberBlobName(id string) string { return membersPrefix + url.PathEscape(id) }

func toClaim(blob blobmeta.Blob) ownership.Claim {
	return ownership.Claim{Owner: blob.Metadata[ownerKey], Process: blob.Metadata[processKey], Version: blob.ETag, Age: blob.Age}
}

func toMetadata(c ownership.Claim) map[string]string {
	if c.Owner == "" {
		// The service may drop an empty value, and the Go SDK fails on metadata that has other keys but not this
		// one.
		return map[string]string{ownerKey: ""}
	}
	return map[string]string{ownerKey: c.Owner, processKey: c.Process}
}
