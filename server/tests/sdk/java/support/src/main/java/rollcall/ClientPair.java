package rollcall;

import com.alibaba.nacos.api.exception.NacosException;
import com.alibaba.nacos.api.naming.NamingFactory;
import com.alibaba.nacos.api.naming.NamingService;
import java.util.Properties;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.TestInstance;

/**
 * Gives the tests of a class two clients, so that what one sees has crossed the server. They last
 * as long as the JVM, because SDK 1 takes several seconds to shut each one down.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class ClientPair {
  static final String GROUP = "DEFAULT_GROUP";

  NamingService provider;
  NamingService consumer;

  @BeforeAll
  void connect() throws NacosException {
    provider = NamingFactory.createNamingService(settings());
    consumer = NamingFactory.createNamingService(settings());
  }

  Properties settings() {
    return Environment.clientSettings();
  }

  Watcher watch(String service) throws NacosException {
    Watcher watcher = new Watcher();
    consumer.subscribe(service, watcher);
    return watcher;
  }
}
