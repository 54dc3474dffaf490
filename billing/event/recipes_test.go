package event

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/billing/money"
)

var recipePattern = regexp.MustCompile("(?s)^(.*?)\n.*```jq\n(.*?)```\n\n```json\n(.*?)```\n\n(?:Properties: `(.*?)`\n\n)?Result: (.*?)\n")

func TestDocumentedRecipesGiveTheirResults(t *testing.T) {
	page, err := os.ReadFile("../../docs/mapping.md")
	require.NoError(t, err)
	sections := strings.Split(string(page), "\n### ")[1:]
	require.NotEmpty(t, sections)
	for _, section := range sections {
		parts := recipePattern.FindStringSubmatch(section)
		require.NotNil(t, parts, section)
		title, rules, body, properties, expected := parts[1], newMappingRules(t, parts[2]), parts[3], parts[4], parts[5]
		if strings.Contains(section, "EHBILLING_IDENTITY=order") {
			rules.Identity = ByOrder
		}
		var results []string
		for _, record := range rules.DecodeMessage([]byte(body), StoredProperties(properties)) {
			if errors.Is(record.Err, ErrIgnored) {
				continue
			}
			require.NoError(t, record.Err, title)
			request, id := record.Request, record.Request.AccountID
			if rules.Identity == ByOrder {
				id = request.OrderID
			}
			results = append(results, fmt.Sprintf("`%s %s %s`", id, request.Period, money.Format(request.AmountMinor, request.Currency)))
		}
		require.Equal(t, expected, strings.Join(results, ", "), title)
	}
}
