package rollcall;

import com.alibaba.nacos.api.exception.NacosException;
import com.alibaba.nacos.api.naming.NamingFactory;
import com.alibaba.nacos.api.naming.pojo.Instance;
import java.io.IOException;
import java.nio.file.Path;

/** A process that holds one registration until it is killed or its parent ends. */
final class Provider {
  private Provider() {}

  static Instance instance(int port, double weight) {
    Instance instance = new Instance();
    instance.setIp("127.0.0.2");
    instance.setPort(port);
    instance.setWeight(weight);
    return instance;
  }

  static Process start(String servers, String service, int port) throws IOException {
    return new ProcessBuilder(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-Duser.home=" + System.getProperty("user.home"),
            "-cp",
            System.getProperty("java.class.path"),
            Provider.class.getName(),
            servers,
            service,
            String.valueOf(port))
        .start();
  }

  public static void main(String[] arguments) throws NacosException, IOException {
    Instance instance = instance(Integer.parseInt(arguments[2]), 1);
    NamingFactory.createNamingService(arguments[0]).registerInstance(arguments[1], instance);
    System.in.readAllBytes();
    System.exit(0);
  }
}
