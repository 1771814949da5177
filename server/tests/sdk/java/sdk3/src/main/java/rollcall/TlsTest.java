package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static rollcall.Provider.instance;

import com.alibaba.nacos.api.naming.NamingMaintainFactory;
import com.alibaba.nacos.api.naming.NamingMaintainService;
import java.util.Map;
import java.util.Properties;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A server that takes only TLS. The SDK's settings are global, so this needs its own JVM. */
@Tag("tls")
class TlsTest extends ClientPair {
  static {
    String certificate = System.getenv("SDK_CERTIFICATE");
    System.setProperty("tls.enable", "true");
    System.setProperty("tls.client.authServer", "true");
    System.setProperty("tls.client.trustCertPath", certificate);
    System.setProperty("nacos.remote.client.rpc.tls.enable", "true");
    System.setProperty(
        "nacos.remote.client.rpc.tls.trustCollectionChainPath", "file:" + certificate);
  }

  /** The SDK logs in over TLS only if the address has that scheme. */
  @Override
  Properties settings() {
    return Environment.clientSettings("https://" + Environment.SERVER);
  }

  @Test
  void overGrpc() throws Exception {
    Watcher watcher = watch("secure");
    provider.registerInstance("secure", instance(80, 1));
    watcher.assertSees(Map.of(80, 1.0));
  }

  @Test
  @SuppressWarnings("deprecation")
  void overHttp() throws Exception {
    NamingMaintainService operator = NamingMaintainFactory.createMaintainService(settings());
    operator.createService("managed", GROUP, 0.25f);
    assertEquals(0.25f, operator.queryService("managed").getProtectThreshold());
  }
}
