package billing

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStateDiagramAgreesWithTheTransitionTable(t *testing.T) {
	page, err := os.ReadFile("../docs/how-it-works.md")
	require.NoError(t, err)
	_, diagram, _ := strings.Cut(string(page), "stateDiagram")
	diagram, _, _ = strings.Cut(diagram, "```")
	reached := map[State]bool{}
	for _, edge := range regexp.MustCompile(`(\w*)\S* --> (\w+)`).FindAllStringSubmatch(diagram, -1) {
		from, to, allowed := State(edge[1]), State(edge[2]), false
		for action := range transitions {
			allowed = allowed || action.CheckTransition(from, to) == nil
		}
		require.True(t, allowed, edge[0])
		reached[to] = true
	}
	require.Len(t, reached, len(States))
}

func TestNoActionChangesTheStateOfASucceededCharge(t *testing.T) {
	for action := range transitions {
		require.False(t, action.AppliesTo(Succeeded), action)
		require.ErrorIs(t, action.CheckTransition(Succeeded, Pending), ErrNotAllowed)
	}
}
