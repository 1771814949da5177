package rollcall;

import com.alibaba.nacos.api.exception.NacosException;
import com.alibaba.nacos.api.naming.NamingFactory;
import com.alibaba.nacos.api.naming.pojo.Instance;
import java.io.IOException;
import java.util.Properties;

/** A process that holds one registration until it is killed or its parent ends. */
final class Provider {
  static final String IP = "127.0.0.2";

  private Provider() {}

  static Instance instance(int port, double weight) {
    Instance instance = new Instance();
    instance.setIp(IP);
    instance.setPort(port);
    instance.setWeight(weight);
    return instance;
  }

  static Process start(String servers, String service, int port) throws IOException {
    return Program.start(Provider.class, servers, service, String.valueOf(port));
  }

  public static void main(String[] arguments) throws NacosException, IOException {
    Properties settings = Environment.clientSettings(arguments[0]);
    Instance instance = instance(Integer.parseInt(arguments[2]), 1);
    NamingFactory.createNamingService(settings).registerInstance(arguments[1], instance);
    Program.runUntilStopped();
  }
}
