package ownership

import "slices"

// Group is one member's view of the consumer group.
type Group struct {
	Partitions []string          // in the same order for every member
	Members    []string          // sorted
	Owners     map[string]string // by partition; live claims only
	Overdue    map[string]bool   // partitions that have been unowned for longer than the grace period
}

// GetShare returns how many partitions the member id should owned: an equal share, plus one for the first members in
// sort order if there is a remainder. It returns 0 if id is not a member.
func (g Group) GetShare(id string) int {
	rank, member := slices.BinarySearch(g.Members, id)
	if !member {
		return 0
	}
	share := len(g.Partitions) / len(g.Members)
	if rank < len(g.Partitions)%len(g.Members) {
		share++
	}
	return share
}

// PlanClaims returns the partitions that the process id should claim and release. It never returns another
// process's partition. Members that see the same Group claim disjoint partitions, unless some are overdue.
func (g Group) PlanClaims(id string) (claim, release []string) {
	var unowned, owned []string
	counts := map[string]int{}
	for _, partition := range g.Partitions {
		switch owner := g.Owners[partition]; owner {
		case "":
			unowned = append(unowned, partition)
		case id:
			owned = append(owned, partition)
			fallthrough
		default:
			counts[owner]++
		}
	}
	if len(g.Members) == 0 {
		return unowned, nil // no process is ready, so there is no better owner to wait for
	}
	share := g.GetShare(id)
	if len(owned) > share {
		release = owned[share:]
	}
	first := 0 // skip what the members before this one are about to claim
	for _, member := range g.Members {
		if member >= id {
			break
		}
		first += max(0, g.GetShare(member)-counts[member])
	}
	for i := range unowned {
		partition := unowned[(first+i)%len(unowned)]
		if i < share-len(owned) || g.Overdue[partition] && slices.Contains(g.Members, id) {
			claim = append(claim, partition)
		}
	}
	return claim, release
}
