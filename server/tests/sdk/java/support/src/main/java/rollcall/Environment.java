package rollcall;

import java.util.Properties;

/** The server that {@code with-server} describes in the environment. */
final class Environment {
  static final String SERVER = System.getenv("SDK_SERVER");
  static final String USERNAME = System.getenv().getOrDefault("SDK_USERNAME", "");
  static final String PASSWORD = System.getenv().getOrDefault("SDK_PASSWORD", "");

  private Environment() {}

  /** The settings of a client that logs in if the server has auth on. */
  static Properties clientSettings() {
    return clientSettings(SERVER);
  }

  static Properties clientSettings(String servers) {
    Properties settings = new Properties();
    settings.setProperty("serverAddr", servers);
    settings.setProperty("username", USERNAME);
    settings.setProperty("password", PASSWORD);
    return settings;
  }
}
