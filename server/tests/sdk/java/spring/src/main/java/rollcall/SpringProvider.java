package rollcall;

import java.io.IOException;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** A web application that registers itself at start-up, on a port of the system's choice. */
@EnableAutoConfiguration
@RestController
class SpringProvider {
  static final String NAME = "greeter";
  static final String ZONE = "东区 🚀";

  public static void main(String[] arguments) throws IOException {
    SpringApplication.run(
        SpringProvider.class,
        "--spring.application.name=" + NAME,
        "--spring.cloud.nacos.discovery.metadata.zone=" + ZONE);
    Program.runUntilStopped();
  }

  @GetMapping("/greeting")
  String greeting() {
    return "hello";
  }
}
