package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rollcall.Provider.instance;
import static rollcall.Watcher.weights;

import com.alibaba.nacos.api.exception.NacosException;
import com.alibaba.nacos.api.naming.NamingFactory;
import com.alibaba.nacos.api.naming.NamingService;
import com.alibaba.nacos.api.naming.pojo.Instance;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The official Java SDK, unmodified, against one real server. */
class NamingTest {
  private static final String GROUP = "DEFAULT_GROUP";

  private static Server server;
  private static NamingService provider;
  private static NamingService consumer;

  @BeforeAll
  static void start(@TempDir Path home) throws Exception {
    server = new Server(Server.unusedIp(), home);
    provider = NamingFactory.createNamingService(server.address);
    consumer = NamingFactory.createNamingService(server.address);
  }

  @AfterAll
  static void stop() throws Exception {
    provider.shutDown();
    consumer.shutDown();
    server.close();
  }

  private static Watcher watch(String service) throws NacosException {
    Watcher watcher = new Watcher();
    consumer.subscribe(service, watcher);
    return watcher;
  }

  @Test
  void registerAndQuery() throws Exception {
    Instance sent = instance(80, 2.5);
    sent.setClusterName("east");
    sent.setMetadata(Map.of("zone", "东区", "quote", "a\"b\n"));
    provider.registerInstance("query", "shop", sent);

    List<Instance> listed = consumer.getAllInstances("query", "shop", List.of("east"), false);
    assertEquals(Map.of(80, 2.5), weights(listed));
    assertEquals(sent.getMetadata(), listed.get(0).getMetadata());
    assertEquals("127.0.0.2#80#east#shop@@query", listed.get(0).getInstanceId());
    assertEquals(List.of(), consumer.getAllInstances("query", "shop", List.of("west"), false));
    assertEquals(List.of("query"), consumer.getServicesOfServer(1, 10, "shop").getData());
    assertEquals("UP", consumer.getServerStatus());
  }

  @Test
  void batchesAndDeregistrationsArePushed() throws Exception {
    Watcher watcher = watch("batch");
    provider.batchRegisterInstance("batch", GROUP, List.of(instance(1, 1), instance(2, 2)));
    watcher.assertSees(Map.of(1, 1.0, 2, 2.0));
    provider.batchDeregisterInstance("batch", GROUP, List.of(instance(1, 1)));
    watcher.assertSees(Map.of(2, 2.0));
    provider.deregisterInstance("batch", instance(2, 2));
    watcher.assertSees(Map.of());
    consumer.unsubscribe("batch", watcher);
    assertTrue(
        consumer.getSubscribeServices().stream().noneMatch(s -> "batch".equals(s.getName())));
  }

  @Test
  void burstsEndOnTheirLastState() throws Exception {
    Watcher watcher = watch("burst");
    for (int last = 200; last <= 2000; last += 200) {
      for (int weight = last - 199; weight <= last; weight++) {
        provider.registerInstance("burst", instance(80, weight));
      }
      watcher.assertSees(Map.of(80, (double) last));
      assertEquals(Map.of(80, (double) last), weights(consumer.getAllInstances("burst")));
    }
  }

  @Test
  void anInstanceGoesWhenItsProviderIsKilled() throws Exception {
    Watcher watcher = watch("killed");
    Process process = Provider.start(server.address, "killed", 80);
    watcher.assertSees(Map.of(80, 1.0));
    process.destroyForcibly();
    watcher.assertSees(Map.of());
  }

  @Test
  void refusalsNameTheParameter() {
    NacosException refusal =
        assertThrows(NacosException.class, () -> consumer.getAllInstances("two words", false));
    assertEquals(400, refusal.getErrCode());
    assertTrue(refusal.getMessage().contains("Param 'serviceName' is illegal"));
  }
}
