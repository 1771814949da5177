package sdk

import (
	"slices"
	"testing"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/model"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"
	"github.com/stretchr/testify/require"
)

const pushDeadline = 10 * time.Second

// A watcher receives the sorted ports of each list that the SDK reports.
type watcher chan []uint64

// watch subscribes from a client of its own.
func watch(t *testing.T, service string) watcher {
	t.Helper()
	lists := make(watcher, 16)
	require.NoError(t, connect(t).Subscribe(&vo.SubscribeParam{
		ServiceName: service,
		SubscribeCallback: func(hosts []model.Instance, _ error) {
			var ports []uint64
			for _, host := range hosts {
				ports = append(ports, host.Port)
			}
			slices.Sort(ports)
			lists <- ports
		},
	}))
	return lists
}

func (w watcher) requireSees(t *testing.T, ports ...uint64) {
	t.Helper()
	deadline := time.After(pushDeadline)
	for {
		select {
		case seen := <-w:
			if slices.Equal(seen, ports) {
				return
			}
			t.Logf("saw ports %v", seen)
		case <-deadline:
			t.Fatalf("never saw ports %v", ports)
		}
	}
}
