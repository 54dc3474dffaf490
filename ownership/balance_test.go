package ownership_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/ownership"
)

func generateNames(prefix string, count int) (all []string) {
	for i := range count {
		all = append(all, prefix+strconv.Itoa(i))
	}
	return all
}

// From any initial assignment, one round of releases and one of claims give every member its share. No owner is
// preempted, no two claims collide, and the result is stable.
func TestPlansReachFairSharesInTwoRounds(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		instances := generateNames("instance", 1+rng.IntN(9))
		group := ownership.Group{Partitions: generateNames("", 1+rng.IntN(40)), Members: instances[rng.IntN(len(instances)):], Owners: map[string]string{}}
		for _, partition := range group.Partitions {
			if rng.IntN(4) > 0 {
				group.Owners[partition] = instances[rng.IntN(1+rng.IntN(len(instances)))]
			}
		}
		for _, instance := range instances {
			_, release := group.PlanClaims(instance)
			for _, partition := range release {
				require.Equal(t, instance, group.Owners[partition], "seed %d", seed)
				delete(group.Owners, partition)
			}
		}
		claims := map[string][]string{}
		for _, instance := range instances {
			claims[instance], _ = group.PlanClaims(instance)
		}
		for instance, partitions := range claims {
			for _, partition := range partitions {
				require.Empty(t, group.Owners[partition], "seed %d", seed)
				group.Owners[partition] = instance
			}
		}
		require.Len(t, group.Owners, len(group.Partitions), "seed %d", seed)
		for _, instance := range instances {
			claim, release := group.PlanClaims(instance)
			require.Empty(t, slices.Concat(claim, release), "seed %d", seed)
		}
		require.LessOrEqual(t, group.GetShare(group.Members[0])-group.GetShare(instances[len(instances)-1]), 1, "seed %d", seed)
	}
}
