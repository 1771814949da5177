package rollcall;

import static rollcall.Provider.instance;

import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** The SDK polls a second after it subscribes and then every ten, too seldom to pass this. */
class UdpPushTest extends ClientPair {
  @Test
  @Timeout(5)
  void changesArriveBeforeThePoll() throws Exception {
    Watcher watcher = watch("udp");
    // A list of four is long enough to be compressed.
    for (int port = 1; port <= 4; port++) {
      provider.registerInstance("udp", instance(port, 1));
    }
    watcher.assertSees(Map.of(1, 1.0, 2, 1.0, 3, 1.0, 4, 1.0));
    provider.deregisterInstance("udp", instance(4, 1));
    watcher.assertSees(Map.of(1, 1.0, 2, 1.0, 3, 1.0));
    provider.registerInstance("udp", instance(3, 2));
    watcher.assertSees(Map.of(1, 1.0, 2, 1.0, 3, 2.0));
  }
}
