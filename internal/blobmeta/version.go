package blobmeta

import (
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// apiVersion replaces the SDK's default, which is so new that some storage accounts reject it with status 400.
const apiVersion = "2023-11-03"

// NewClientOptions returns options that pin the Blob API version.
func NewClientOptions() *container.ClientOptions {
	return &container.ClientOptions{PerCallPolicies: []policy.Policy{versionPolicy{}}}
}

type versionPolicy struct{}

func (versionPolicy) Do(request *policy.Request) (*http.Response, error) {
	request.Raw().Header["x-ms-version"] = []string{apiVersion} // the SDK sets this key in lower case
	return request.Next()
}
