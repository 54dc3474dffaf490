package eventhubs

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/ehbilling/ehbilling/processor"
)

// NamespaceHost returns the host of a namespace that is given as a name, a host or an endpoint.
func NamespaceHost(namespace string) string {
	host := strings.ToLower(namespace)
	host = strings.TrimPrefix(strings.TrimPrefix(host, "sb://"), "https://")
	host = strings.TrimSuffix(strings.TrimSuffix(host, "/"), ":443")
	if host != "" && !strings.ContainsAny(host, ".:") {
		host += ".servicebus.windows.net"
	}
	return host
}

var (
	hostPattern      = regexp.MustCompile(`^[\w.-]+(:\d+)?$`)
	containerPattern = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
)

// IsContainerName reports whether Blob Storage allows a container of this name.
func IsContainerName(name string) bool {
	return len(name) >= 3 && len(name) <= 63 && containerPattern.MatchString(name)
}

// Validate checks the hub's settings, and the Blob settings that are given, without I/O. It returns a
// *processor.SettingError for each problem, joined. The errors never quote a value, because it may be
// a misplaced secret.
func (c Config) Validate() error {
	var errs processor.SettingErrors
	secret := readSecret(c.ConnectionString)
	parsed, err := azeventhubs.ParseConnectionString(secret)
	isMalformed := secret != "" && err != nil
	errs.Require((secret == "") != (c.Namespace == ""), "EVENTHUB_CONNECTION_STRING", "set exactly one of it and EHBILLING_EVENTHUB_NAMESPACE")
	errs.Require(!isMalformed, "EVENTHUB_CONNECTION_STRING", "expected Endpoint=sb://...;SharedAccessKeyName=...;SharedAccessKey=... (quote it in a shell)")
	errs.Require(c.Namespace == "" || hostPattern.MatchString(NamespaceHost(c.Namespace)),
		"EVENTHUB_NAMESPACE", "expected a host name such as billing.servicebus.windows.net")
	if err == nil && parsed.EntityPath != nil {
		errs.Require(c.Hub == "" || strings.EqualFold(c.Hub, *parsed.EntityPath), "EVENTHUB_NAME", "differs from the EntityPath in EHBILLING_EVENTHUB_CONNECTION_STRING")
	} else {
		errs.Require(c.Hub != "" || isMalformed, "EVENTHUB_NAME", "is required, unless the connection string has an EntityPath")
	}

	secret = readSecret(c.BlobConnectionString)
	errs.Require(secret == "" || c.BlobAccountURL == "", "BLOB_CONNECTION_STRING", "set only one of it and EHBILLING_BLOB_ACCOUNT_URL")
	errs.Require(secret == "" || strings.Contains(secret, "AccountKey=") || strings.Contains(secret, "SharedAccessSignature="),
		"BLOB_CONNECTION_STRING", blobSecretHint)
	account, err := url.Parse(c.BlobAccountURL)
	errs.Require(c.BlobAccountURL == "" || err == nil && account.Scheme == "https" && account.Host != "" && account.User == nil && account.RawQuery == "",
		"BLOB_ACCOUNT_URL", "expected an address such as https://example.blob.core.windows.net, with no password or query")
	errs.Require(c.Container == "" || IsContainerName(c.Container), "BLOB_CONTAINER", "expected 3 to 63 lower-case letters, digits and single hyphens")
	return errors.Join(errs...)
}

const blobSecretHint = "expected AccountName and AccountKey, or BlobEndpoint and SharedAccessSignature (quote it in a shell)"

// readSecret returns the current value of an optional secret.
func readSecret(getValue func() string) string {
	if getValue == nil {
		return ""
	}
	return strings.TrimSpace(getValue())
}
