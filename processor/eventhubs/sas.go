package eventhubs

import (
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/ehbilling/ehbilling/processor"
)

var sasExpiryPattern = regexp.MustCompile(`SharedAccessSignature=(?:[^;]*[?& ])?se=([^&;]+)`)

// checkSASExpiry returns an error for setting if secret, a connection string, has an expired shared access signature.
func checkSASExpiry(setting, secret string) error {
	match := sasExpiryPattern.FindStringSubmatch(secret)
	if match == nil {
		return nil
	}
	text, _ := url.QueryUnescape(match[1])
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil { // Event Hubs uses Unix time
		text = time.Unix(seconds, 0).UTC().Format(time.RFC3339)
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if expiry, err := time.Parse(layout, text); err == nil && expiry.Before(time.Now()) {
			return processor.NewSettingError(setting, "its shared access signature expired at %s; create a new one", expiry.Format(time.RFC3339))
		}
	}
	return nil
}
