package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static rollcall.Provider.instance;

import com.alibaba.nacos.api.naming.listener.AbstractFuzzyWatchEventWatcher;
import com.alibaba.nacos.api.naming.listener.FuzzyWatchChangeEvent;
import com.alibaba.nacos.api.naming.listener.FuzzyWatchEventWatcher;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;

/** A watch on a pattern of service names. */
class FuzzyWatchTest extends ClientPair {
  private final BlockingQueue<String> changes = new LinkedBlockingQueue<>();
  private final FuzzyWatchEventWatcher watcher =
      new AbstractFuzzyWatchEventWatcher() {
        @Override
        public void onEvent(FuzzyWatchChangeEvent event) {
          changes.add(event.getChangeType() + " " + event.getServiceName());
        }
      };

  @Test
  void matchingServicesComeAndGo() throws Exception {
    provider.registerInstance("fuzzy-old", instance(80, 1));
    assertEquals(
        List.of("public@@DEFAULT_GROUP@@fuzzy-old"),
        consumer.fuzzyWatchWithServiceKeys("fuzzy-*", GROUP, watcher).get().getData());
    assertEquals("ADD_SERVICE fuzzy-old", changes.take());

    provider.registerInstance("unmatched", instance(80, 1));
    provider.registerInstance("fuzzy-new", instance(80, 1));
    assertEquals("ADD_SERVICE fuzzy-new", changes.take());
    provider.deregisterInstance("fuzzy-old", instance(80, 1));
    assertEquals("DELETE_SERVICE fuzzy-old", changes.take());
  }
}
