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
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The official Java SDK, unmodified, against one real server. */
class NamingTest extends ClientPair {
  @Test
  void registerAndQuery() throws Exception {
    Instance sent = instance(80, 2.5);
    sent.setClusterName("east");
    sent.setMetadata(Map.of("区域", "东区 🚀", "quote", "a\"b\n"));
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
  void additionsAndRemovalsArePushed() throws Exception {
    Watcher watcher = watch("pushed");
    provider.registerInstance("pushed", instance(80, 1));
    watcher.assertSees(Map.of(80, 1.0));
    provider.deregisterInstance("pushed", instance(80, 1));
    watcher.assertSees(Map.of());
  }

  @Test
  void refusalsNameTheParameter() {
    NacosException refusal =
        assertThrows(NacosException.class, () -> consumer.getAllInstances("two words", false));
    assertEquals(400, refusal.getErrCode());
    assertTrue(refusal.getMessage().contains("Param 'serviceName' is illegal"), refusal::toString);
  }

  @Test
  @WithAuthOn
  void strangersAreRefused() throws Exception {
    NamingService stranger = NamingFactory.createNamingService(Environment.SERVER);
    NacosException refusal =
        assertThrows(NacosException.class, () -> stranger.getAllInstances("query", false));
    assertEquals(403, refusal.getErrCode());
  }
}
