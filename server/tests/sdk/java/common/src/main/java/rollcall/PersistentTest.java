package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static rollcall.Eventually.eventually;
import static rollcall.Provider.instance;
import static rollcall.Watcher.weights;

import com.alibaba.nacos.api.naming.NamingFactory;
import com.alibaba.nacos.api.naming.NamingService;
import com.alibaba.nacos.api.naming.pojo.Instance;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Instances that the server keeps, and whose health it finds out for itself. */
class PersistentTest extends ClientPair {
  private static final String SERVICE = "persistent";

  @Test
  void anInstanceOutlivesItsClientAndIsProbed() throws Throwable {
    Instance instance;
    try (ServerSocket listener = new ServerSocket(0, 0, InetAddress.getByName(Provider.IP))) {
      instance = instance(listener.getLocalPort(), 1);
      instance.setEphemeral(false);
      instance.setHealthy(false);
      NamingService registrar = NamingFactory.createNamingService(settings());
      registrar.registerInstance(SERVICE, instance);
      registrar.shutDown();
      eventually(() -> assertListed(instance, true));
    }
    eventually(() -> assertListed(instance, false));

    Watcher watcher = watch(SERVICE);
    watcher.assertSees(Map.of(instance.getPort(), 1.0));
    provider.deregisterInstance(SERVICE, instance);
    watcher.assertSees(Map.of());
  }

  private void assertListed(Instance instance, boolean healthy) throws Exception {
    assertEquals(
        Map.of(instance.getPort(), 1.0),
        weights(consumer.selectInstances(SERVICE, healthy, false)));
  }
}
