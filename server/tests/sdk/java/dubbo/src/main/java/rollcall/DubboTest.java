package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rollcall.Eventually.eventually;

import java.util.List;
import java.util.Map;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.rpc.RpcException;
import org.junit.jupiter.api.Test;

/** A Dubbo consumer finds its provider in both of Dubbo's ways, and learns that it has gone. */
class DubboTest {
  @Test
  void theConsumerCallsTheProviderUntilItStops() throws Throwable {
    final Process provider = Program.start(DubboProvider.class);
    final DubboBootstrap consumer = DubboApplication.named("consumer").start();
    List<Greeter> greeters = List.of(refer("FORCE_INTERFACE"), refer("FORCE_APPLICATION"));
    for (Greeter greeter : greeters) {
      eventually(() -> assertEquals("hello, 世界", greeter.greet("世界")));
    }

    Program.stop(provider);
    for (Greeter greeter : greeters) {
      eventually(() -> assertHasNoProvider(greeter));
    }
    consumer.destroy();
  }

  private static Greeter refer(String discovery) {
    ReferenceConfig<Greeter> reference = new ReferenceConfig<>();
    reference.setInterface(Greeter.class);
    reference.setCheck(false);
    reference.setParameters(Map.of("migration.step", discovery));
    // Without a metadata centre, nothing else maps the interface to its application.
    reference.setProvidedBy(DubboProvider.NAME);
    return reference.get();
  }

  /** Dubbo forbids a call when the registry lists nobody, as opposed to nobody answering. */
  private static void assertHasNoProvider(Greeter greeter) {
    RpcException failure = assertThrows(RpcException.class, () -> greeter.greet(""));
    assertTrue(failure.isForbidden(), failure::toString);
  }
}
