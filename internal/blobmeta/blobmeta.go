// Package blobmeta reads and writes the metadata of the empty blobs that the Azure SDKs keep under
// <namespace>/<hub>/<group>/. It writes names in lower case and creates a missing container. Every request has a
// timeout.
package blobmeta

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// requestTimeout bounds one request and the SDK's retries of it.
const requestTimeout = 15 * time.Second

// Dir is the set of blobs under one consumer group's prefix.
type Dir struct {
	container func() *container.Client
	path      [3]string
	prefix    string
}

// New returns a consumer group's Dir. It calls container for each request, so that credentials can be rotated.
func New(container func() *container.Client, namespace, hub, group string) *Dir {
	path := [3]string{namespace, hub, group}
	return &Dir{container, path, strings.ToLower(strings.Join(path[:], "/")) + "/"}
}

// Blob is a blob's properties. The zero value means that there is no such blob.
type Blob struct {
	Metadata map[string]string // with keys in lower case
	ETag     string            // in quotes
	Modified time.Time
	Age      time.Duration // in a listing: at least this old, by the service's clock
}

func newBlob(metadata map[string]*string, etag *azcore.ETag, modified *time.Time) Blob {
	b := Blob{Metadata: map[string]string{}, ETag: quoteETag(etag), Modified: dereference(modified)}
	for key, text := range metadata {
		b.Metadata[strings.ToLower(key)] = dereference(text)
	}
	return b
}

// quoteETag normalizes an ETag, because listings omit the quotes.
func quoteETag(etag *azcore.ETag) string {
	return `"` + strings.Trim(string(dereference(etag)), `"`) + `"`
}

func dereference[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}

// Get reads one blob.
func (d *Dir) Get(ctx context.Context, name string) (Blob, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := d.newBlobClient(name).GetProperties(ctx, nil)
	if err != nil {
		return Blob{}, wrapError("read "+name, ignoreNotFound(err))
	}
	return newBlob(response.Metadata, response.ETag, response.LastModified), nil
}

// Swap replaces a blob's metadata if its ETag is still etag, or creates it if
// etag is empty. It returns the new ETag, or conflict.
func (d *Dir) Swap(ctx context.Context, name, etag string, metadata map[string]string, conflict error) (string, error) {
	condition := blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	if etag != "" {
		condition = blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(etag))}
	}
	etag, err := d.writeMetadata(ctx, name, etag == "", metadata, condition)
	if bloberror.HasCode(err, bloberror.ConditionNotMet, bloberror.BlobAlreadyExists) || isNotFound(err) {
		return "", conflict
	}
	return etag, wrapError("write "+name, err)
}

// Put replaces a blob's metadata, or creates it.
func (d *Dir) Put(ctx context.Context, name string, metadata map[string]string) error {
	// Try Set Blob Metadata first, because with soft delete enabled each upload retains a snapshot.
	_, err := d.writeMetadata(ctx, name, false, metadata, blob.ModifiedAccessConditions{})
	if isNotFound(err) {
		_, err = d.writeMetadata(ctx, name, true, metadata, blob.ModifiedAccessConditions{})
	}
	return wrapError("write "+name, err)
}

// Delete removes a blob, if it is there.
func (d *Dir) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := d.newBlobClient(name).Delete(ctx, nil)
	return wrapError("delete "+name, ignoreNotFound(err))
}

func (d *Dir) writeMetadata(ctx context.Context, name string, create bool, metadata map[string]string, condition blob.ModifiedAccessConditions) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pointers := map[string]*string{}
	for key, text := range metadata {
		pointers[key] = &text
	}
	access := &blob.AccessConditions{ModifiedAccessConditions: &condition}
	if !create {
		response, err := d.newBlobClient(name).SetMetadata(ctx, pointers, &blob.SetMetadataOptions{AccessConditions: access})
		return quoteETag(response.ETag), err
	}
	upload := func() (string, error) {
		response, err := d.newBlobClient(name).Upload(ctx, streaming.NopCloser(bytes.NewReader(nil)),
			&blockblob.UploadOptions{Metadata: pointers, AccessConditions: access})
		return quoteETag(response.ETag), err
	}
	if etag, err := upload(); !bloberror.HasCode(err, bloberror.ContainerNotFound) {
		return etag, err
	}
	if _, err := d.container().Create(ctx, nil); err != nil && !bloberror.HasCode(err, bloberror.ContainerAlreadyExists) {
		return "", err
	}
	return upload()
}

func (d *Dir) newBlobClient(name string) *blockblob.Client {
	return d.container().NewBlockBlobClient(d.prefix + name)
}

func isNotFound(err error) bool {
	return bloberror.HasCode(err, bloberror.BlobNotFound, bloberror.ContainerNotFound)
}

func ignoreNotFound(err error) error {
	if isNotFound(err) {
		return nil
	}
	return err
}

// Error is a failed request. Its message is one line and omits the URL, which may contain a SAS signature.
type Error struct {
	Operation string
	Err       error
}

func wrapError(operation string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{operation, err}
}

func (e *Error) Error() string {
	if response, ok := errors.AsType[*azcore.ResponseError](e.Err); ok {
		return strings.TrimSpace(fmt.Sprintf("blob storage: %s: status %d %s", e.Operation, response.StatusCode, response.ErrorCode))
	}
	cause := e.Err
	if request, ok := errors.AsType[*url.Error](cause); ok {
		cause = request.Err
	}
	return fmt.Sprintf("blob storage: %s: %s", e.Operation, strings.Join(strings.Fields(cause.Error()), " "))
}

func (e *Error) Unwrap() error { return e.Err }

// Dependency returns the name under which the health aggregator reports the error.
func (*Error) Dependency() string { return "blob" }
