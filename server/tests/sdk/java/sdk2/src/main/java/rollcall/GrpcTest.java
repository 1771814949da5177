package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rollcall.Provider.instance;
import static rollcall.Watcher.weights;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** What the SDK gains from holding a connection. */
class GrpcTest extends ClientPair {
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
    Process process = Provider.start(Environment.SERVER, "killed", 80);
    watcher.assertSees(Map.of(80, 1.0));
    process.destroyForcibly();
    watcher.assertSees(Map.of());
  }
}
