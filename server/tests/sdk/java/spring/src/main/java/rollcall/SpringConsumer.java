package rollcall;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cloud.client.loadbalancer.LoadBalanced;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.web.client.RestTemplate;

/** An application whose HTTP client takes a service's name for a host. */
@EnableAutoConfiguration
class SpringConsumer {
  static ConfigurableApplicationContext start() {
    return SpringApplication.run(SpringConsumer.class, "--spring.main.web-application-type=none");
  }

  @Bean
  @LoadBalanced
  RestTemplate http() {
    return new RestTemplate();
  }
}
