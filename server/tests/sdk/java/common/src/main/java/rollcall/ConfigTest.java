package rollcall;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.alibaba.nacos.api.config.ConfigFactory;
import com.alibaba.nacos.api.config.ConfigService;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** A client that takes Rollcall for a configuration centre is not left waiting. */
class ConfigTest {
  private static final long READ_TIMEOUT_MILLIS = 60_000;

  @Test
  @Timeout(10)
  void callsFailPromptly() throws Exception {
    ConfigService config = ConfigFactory.createConfigService(Environment.clientSettings());
    // The SDK logs a refusal, and returns false or null.
    assertFalse(config.publishConfig("app.properties", "shop", "a=1"));
    assertNull(config.getConfig("app.properties", "shop", READ_TIMEOUT_MILLIS));
  }
}
