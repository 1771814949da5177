package rollcall;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static rollcall.Eventually.eventually;
import static rollcall.SpringProvider.NAME;
import static rollcall.SpringProvider.ZONE;

import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.cloud.client.discovery.DiscoveryClient;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.web.client.RestTemplate;

/** Two Spring Cloud Alibaba applications that know each other only by name. */
class SpringCloudTest {
  @Test
  void theConsumerCallsTheProviderUntilItStops() throws Throwable {
    Process provider = Program.start(SpringProvider.class);
    try (ConfigurableApplicationContext consumer = SpringConsumer.start()) {
      RestTemplate http = consumer.getBean(RestTemplate.class);
      DiscoveryClient discovery = consumer.getBean(DiscoveryClient.class);

      eventually(() -> assertNotEquals(List.of(), discovery.getInstances(NAME)));
      assertEquals("hello", http.getForObject("http://" + NAME + "/greeting", String.class));
      assertEquals(List.of(NAME), discovery.getServices());
      assertEquals(ZONE, discovery.getInstances(NAME).get(0).getMetadata().get("zone"));

      Program.stop(provider);
      eventually(() -> assertEquals(List.of(), discovery.getInstances(NAME)));
    }
  }
}
