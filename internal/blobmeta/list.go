package blobmeta

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// List returns the blobs whose names start with namePrefix, keyed by the rest of the name.
func (d *Dir) List(ctx context.Context, namePrefix string) (map[string]Blob, error) {
	return d.listBlobs(ctx, d.prefix+namePrefix)
}

// ListPathVariants is List for every other variant of this group's path: the Go SDK preserves letter case, and the
// JS SDK drops the port. Of blobs with the same name it returns the newest.
func (d *Dir) ListPathVariants(ctx context.Context, namePrefix string) (map[string]Blob, error) {
	prefixes := []string{""}
	for _, segment := range d.path {
		var nextPrefixes []string
		for _, prefix := range prefixes {
			found, err := d.listSegmentVariants(ctx, prefix, segment)
			if err != nil {
				return nil, err
			}
			nextPrefixes = append(nextPrefixes, found...)
		}
		prefixes = nextPrefixes
	}
	newest := map[string]Blob{}
	for _, prefix := range prefixes {
		if prefix == d.prefix {
			continue
		}
		blobs, err := d.listBlobs(ctx, prefix+namePrefix)
		if err != nil {
			return nil, err
		}
		for name, b := range blobs {
			if b.Modified.After(newest[name].Modified) {
				newest[name] = b
			}
		}
	}
	return newest, nil
}

// HasLegacyLayout reports whether the group has a blob for partition 0 where the .NET EventProcessorHost keeps it,
// directly under the group's name, or where Azure Functions kept it, directly under the group's path.
func (d *Dir) HasLegacyLayout(ctx context.Context) (bool, error) {
	const partition = "0"
	prefixes, err := d.listSegmentVariants(ctx, "", d.path[2])
	if err != nil {
		return false, err
	}
	for _, prefix := range append(prefixes, d.prefix) {
		if blobs, err := d.listBlobs(ctx, prefix+partition); err != nil || len(blobs) > 0 {
			return err == nil, err
		}
	}
	blobs, err := d.ListPathVariants(ctx, partition)
	return len(blobs) > 0, err
}

func (d *Dir) listSegmentVariants(ctx context.Context, prefix, segment string) (found []string, err error) {
	host, _, _ := net.SplitHostPort(segment) // empty without a port
	pager := d.container().NewListBlobsHierarchyPager("/", &container.ListBlobsHierarchyOptions{Prefix: &prefix})
	err = forEachPage(ctx, pager, func(page container.ListBlobsHierarchyResponse) error {
		for _, blobPrefix := range dereference(page.Segment).BlobPrefixes {
			name := dereference(blobPrefix.Name)
			if strings.EqualFold(name, prefix+segment+"/") || host != "" && strings.EqualFold(name, prefix+host+"/") {
				found = append(found, name)
			}
		}
		return nil
	})
	return found, err
}

func (d *Dir) listBlobs(ctx context.Context, prefix string) (map[string]Blob, error) {
	blobs := map[string]Blob{}
	pager := d.container().NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true}})
	return blobs, forEachPage(ctx, pager, func(page container.ListBlobsFlatResponse) error {
		if page.Date == nil {
			return errors.New("the response has no Date header, so the age of claims is unknown")
		}
		for _, item := range dereference(page.Segment).BlobItems {
			properties := dereference(item.Properties)
			b := newBlob(item.Metadata, properties.ETag, properties.LastModified)
			// Both times are truncated to whole seconds.
			b.Age = max(0, page.Date.Sub(b.Modified)-time.Second)
			blobs[strings.TrimPrefix(dereference(item.Name), prefix)] = b
		}
		return nil
	})
}

// forEachPage follows the marker to the end: a page may be empty with more to come.
func forEachPage[T any](ctx context.Context, pager *runtime.Pager[T], visit func(T) error) error {
	for pager.More() {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := pager.NextPage(ctx)
		cancel()
		if err == nil {
			err = visit(page)
		}
		if err != nil {
			return wrapError("list", ignoreNotFound(err))
		}
	}
	return nil
}
