package rollcall;

import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/** Sets up Dubbo with Rollcall as its registry, and as nothing else. */
final class DubboApplication {
  private DubboApplication() {}

  static DubboBootstrap named(String name) {
    ApplicationConfig application = new ApplicationConfig(name);
    application.setQosEnable(false);
    application.setShutwait("100");

    RegistryConfig registry = new RegistryConfig("nacos://" + Environment.SERVER);
    registry.setUsername(Environment.USERNAME);
    registry.setPassword(Environment.PASSWORD);
    registry.setUseAsConfigCenter(false);
    registry.setUseAsMetadataCenter(false);
    registry.setEnableEmptyProtection(false);
    return DubboBootstrap.getInstance().application(application).registry(registry);
  }
}
