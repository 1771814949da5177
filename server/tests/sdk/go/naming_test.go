// Package sdk runs the official Go SDK, unmodified, against a real server.
package sdk

import (
	"os"
	"testing"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/naming_client"
	"github.com/nacos-group/nacos-sdk-go/v2/model"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"
	"github.com/stretchr/testify/require"
)

const ip = "127.0.0.2"

func instance(service string, port uint64) vo.RegisterInstanceParam {
	return vo.RegisterInstanceParam{
		ServiceName: service, Ip: ip, Port: port,
		Weight: 1, Enable: true, Healthy: true, Ephemeral: true,
	}
}

func register(t *testing.T, client naming_client.INamingClient, param vo.RegisterInstanceParam) {
	t.Helper()
	accepted, err := client.RegisterInstance(param)
	require.NoError(t, err)
	require.True(t, accepted)
}

func TestRegisterAndQuery(t *testing.T) {
	sent := instance("query", 80)
	sent.GroupName, sent.ClusterName, sent.Weight = "shop", "east", 2.5
	sent.Metadata = map[string]string{"区域": "东区 🚀"}
	register(t, connect(t), sent)

	consumer := connect(t)
	hosts, err := consumer.SelectAllInstances(
		vo.SelectAllInstancesParam{ServiceName: "query", GroupName: "shop"})
	require.NoError(t, err)
	require.Len(t, hosts, 1)
	require.Equal(t, "127.0.0.2#80#east#shop@@query", hosts[0].InstanceId)
	require.Equal(t, sent.Weight, hosts[0].Weight)
	require.Equal(t, sent.Metadata, hosts[0].Metadata)

	page, err := consumer.GetAllServicesInfo(
		vo.GetAllServiceInfoParam{GroupName: "shop", PageNo: 1, PageSize: 10})
	require.NoError(t, err)
	require.Equal(t, model.ServiceList{Count: 1, Doms: []string{"query"}}, page)
}

func TestAdditionsAndRemovalsArePushed(t *testing.T) {
	// The SDK sends an ephemeral instance over gRPC, and a persistent one over HTTP.
	for service, ephemeral := range map[string]bool{"ephemeral": true, "persistent": false} {
		t.Run(service, func(t *testing.T) {
			provider, lists := connect(t), watch(t, service)
			sent := instance(service, 80)
			sent.Ephemeral = ephemeral
			register(t, provider, sent)
			lists.requireSees(t, 80)

			accepted, err := provider.DeregisterInstance(vo.DeregisterInstanceParam{
				ServiceName: service, Ip: ip, Port: 80, Ephemeral: ephemeral,
			})
			require.NoError(t, err)
			require.True(t, accepted)
			lists.requireSees(t)
		})
	}
}

func TestABatchIsPushed(t *testing.T) {
	lists := watch(t, "batch")
	_, err := connect(t).BatchRegisterInstance(vo.BatchRegisterInstanceParam{
		ServiceName: "batch",
		Instances:   []vo.RegisterInstanceParam{instance("batch", 1), instance("batch", 2)},
	})
	require.NoError(t, err)
	lists.requireSees(t, 1, 2)
}

func TestAStrangerIsRefused(t *testing.T) {
	if os.Getenv("SDK_USERNAME") == "" {
		t.Skip("auth is off")
	}
	// The SDK reports a refusal as false, without an error.
	accepted, err := connectAs(t, "", "").RegisterInstance(instance("stranger", 80))
	require.NoError(t, err)
	require.False(t, accepted)
}
