package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rollcall.Provider.instance;

import com.alibaba.nacos.api.exception.NacosException;
import com.alibaba.nacos.api.naming.NamingMaintainFactory;
import com.alibaba.nacos.api.naming.NamingMaintainService;
import com.alibaba.nacos.api.naming.pojo.Service;
import java.util.Map;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The SDK's interface for operators, which speaks HTTP in every version. */
class MaintainTest extends ClientPair {
  private NamingMaintainService operator;

  @BeforeAll
  void connectOperator() throws NacosException {
    operator = NamingMaintainFactory.createMaintainService(settings());
  }

  @Test
  void servicesAreCreatedUpdatedAndDeleted() throws Exception {
    operator.createService("managed", GROUP, 0.25f);
    assertEquals(0.25f, operator.queryService("managed").getProtectThreshold());

    Map<String, String> metadata = Map.of("团队", "支付 🚀");
    operator.updateService("managed", GROUP, 0.5f, metadata);
    Service updated = operator.queryService("managed");
    assertEquals(0.5f, updated.getProtectThreshold());
    assertEquals(metadata, updated.getMetadata());

    assertTrue(operator.deleteService("managed"));
    NacosException gone =
        assertThrows(NacosException.class, () -> operator.queryService("managed"));
    assertTrue(gone.getMessage().contains("service not found"), gone::toString);
  }

  @Test
  void anUpdatedInstanceIsPushed() throws Exception {
    Watcher watcher = watch("updated");
    provider.registerInstance("updated", instance(80, 1));
    watcher.assertSees(Map.of(80, 1.0));
    operator.updateInstance("updated", instance(80, 3));
    watcher.assertSees(Map.of(80, 3.0));
  }
}
