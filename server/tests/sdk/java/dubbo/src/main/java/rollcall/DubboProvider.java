package rollcall;

import java.io.IOException;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.ServiceConfig;

/** A process that exports a {@link Greeter}, and registers it by interface and by application. */
final class DubboProvider {
  static final String NAME = "greeter";

  private DubboProvider() {}

  public static void main(String[] arguments) throws IOException {
    ServiceConfig<Greeter> service = new ServiceConfig<>();
    service.setInterface(Greeter.class);
    service.setRef(name -> "hello, " + name);
    DubboApplication.named(NAME).protocol(new ProtocolConfig("dubbo")).service(service).start();
    Program.runUntilStopped();
  }
}
