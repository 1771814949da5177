package sdk

import (
	"net/netip"
	"os"
	"testing"

	"github.com/nacos-group/nacos-sdk-go/v2/clients"
	"github.com/nacos-group/nacos-sdk-go/v2/clients/naming_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"
	"github.com/stretchr/testify/require"
)

// connect returns a client that logs in if the server has auth on.
func connect(t *testing.T) naming_client.INamingClient {
	t.Helper()
	return connectAs(t, os.Getenv("SDK_USERNAME"), os.Getenv("SDK_PASSWORD"))
}

func connectAs(t *testing.T, username, password string) naming_client.INamingClient {
	t.Helper()
	server := netip.MustParseAddrPort(os.Getenv("SDK_SERVER"))
	client, err := clients.NewNamingClient(vo.NacosClientParam{
		ServerConfigs: []constant.ServerConfig{
			*constant.NewServerConfig(server.Addr().String(), uint64(server.Port())),
		},
		ClientConfig: constant.NewClientConfig(
			constant.WithUsername(username),
			constant.WithPassword(password),
			constant.WithLogDir(os.TempDir()),
			constant.WithCacheDir(os.TempDir()),
			constant.WithNotLoadCacheAtStart(true),
			constant.WithUpdateCacheWhenEmpty(true),
		),
	})
	require.NoError(t, err)
	t.Cleanup(client.CloseClient)
	return client
}
